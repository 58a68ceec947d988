"""Backpropagation you can see and trust."""

from typing import TYPE_CHECKING, Any

from nodegrad.engine.backward import nodes
from nodegrad.engine.functions import FUNCTIONS as _FUNCTIONS
from nodegrad.engine.functions import dot, logsumexp, maximum, mean, minimum, softmax
from nodegrad.engine.functions import sum as sum
from nodegrad.engine.gradients import grad
from nodegrad.engine.modes import no_grad
from nodegrad.engine.user_ops import define_op
from nodegrad.engine.value import Value
from nodegrad.support.lazy import lazy_names as _lazy_names

__version__ = "0.1.0"

globals().update(_FUNCTIONS)

if TYPE_CHECKING:
    from nodegrad import nn
    from nodegrad.check import check_gradient, check_op, gradcheck
    from nodegrad.derivatives import hessian, jacobian, value_and_grad
    from nodegrad.jit import CannotCompile
    from nodegrad.viz import draw

    def __getattr__(name: str) -> Any: ...  # the op table's functions

else:
    __getattr__, __dir__ = _lazy_names(
        globals(),
        {
            "check": "gradcheck check_op check_gradient",
            "derivatives": "value_and_grad jacobian hessian",
            "jit": "CannotCompile",
            "nn": "",
            "testing": "",
            "viz": "draw",
        },
    )

# `sum` and `abs` are left out, so that `import *` does not hide Python's own.
__all__ = [
    "CannotCompile", "Value", "check_gradient", "check_op", "define_op", "dot", "draw", "grad",
    "gradcheck", "hessian", "jacobian", "logsumexp", "maximum", "mean", "minimum", "nn", "no_grad",
    "nodes", "softmax", "value_and_grad",
]  # fmt: skip
__all__ += [name for name in _FUNCTIONS if name != "abs"]
