"""Backpropagation you can see and trust."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING, Any

from nodegrad.engine.backward import nodes
from nodegrad.engine.functions import FUNCTIONS as _FUNCTIONS
from nodegrad.engine.functions import dot, logsumexp, maximum, mean, minimum, softmax
from nodegrad.engine.functions import sum as sum
from nodegrad.engine.gradients import grad
from nodegrad.engine.modes import no_grad
from nodegrad.engine.user_ops import define_op
from nodegrad.engine.value import Value

if TYPE_CHECKING:
    from nodegrad import nn as nn
    from nodegrad.check import check_gradient as check_gradient
    from nodegrad.check import check_op as check_op
    from nodegrad.check import gradcheck as gradcheck
    from nodegrad.viz import draw as draw

__version__ = "0.1.0"

globals().update(_FUNCTIONS)

# These bring in NumPy or Graphviz, so they load on first use.
_LAZY = {
    "gradcheck": "check",
    "check_op": "check",
    "check_gradient": "check",
    "draw": "viz",
}
_SUBMODULES = ("check", "nn", "testing", "viz")

# `sum` and `abs` are left out, so that `import *` does not hide Python's own.
__all__ = [
    "Value", "define_op", "dot", "grad", "logsumexp", "maximum", "mean", "minimum", "no_grad",
    "nodes", "softmax",
]  # fmt: skip
__all__ += [name for name in (*_FUNCTIONS, *_LAZY) if name != "abs"]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return _import_module(f"nodegrad.{name}")
    if name in _LAZY:
        globals()[name] = getattr(_import_module(f"nodegrad.{_LAZY[name]}"), name)
        return globals()[name]
    raise AttributeError(f"module 'nodegrad' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY, *_SUBMODULES})
