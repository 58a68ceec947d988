"""Backpropagation you can see and trust."""

from typing import TYPE_CHECKING

from nodegrad import migrations as _migrations
from nodegrad.engine.declarations import abs as abs
from nodegrad.engine.declarations import (
    add,
    arccos,
    arcsin,
    arctan,
    arctan2,
    clip,
    cos,
    cosh,
    divide,
    erf,
    erfc,
    exp,
    expm1,
    gelu,
    hypot,
    leaky_relu,
    log,
    log1p,
    multiply,
    negative,
    positive,
    power,
    relu,
    sigmoid,
    sin,
    sinh,
    softplus,
    sqrt,
    subtract,
    tan,
    tanh,
    where,
)  # fmt: skip
from nodegrad.engine.functions import dot, logsumexp, maximum, mean, minimum, softmax
from nodegrad.engine.functions import sum as sum
from nodegrad.engine.modes import group, no_grad
from nodegrad.engine.op_function import FUNCTIONS as _FUNCTIONS
from nodegrad.engine.topological import nodes
from nodegrad.engine.user_ops import define_op
from nodegrad.engine.value import Value
from nodegrad.graph.gradients import grad
from nodegrad.support.lazy import lazy_names as _lazy_names

__version__ = "0.1.0"

globals().update(_FUNCTIONS)  # an op works before it is declared
_migrations.name_moved_modules()

if TYPE_CHECKING:
    from nodegrad import check as check
    from nodegrad import nn
    from nodegrad import testing as testing
    from nodegrad import viz as viz
    from nodegrad.check import check_engine, check_gradient, check_layer, check_op, gradcheck
    from nodegrad.compiler import CannotCompile
    from nodegrad.derivatives import hessian, jacobian, value_and_grad
    from nodegrad.viz import draw
else:
    __getattr__, __dir__ = _lazy_names(
        globals(),
        {
            "check": "gradcheck check_op check_gradient check_layer check_engine",
            "compiler": "CannotCompile",
            "derivatives": "value_and_grad jacobian hessian",
            "nn": "",
            "testing": "",
            "viz": "draw",
        },
    )

# `sum` and `abs` are left out, so that `import *` does not hide Python's own.
__all__ = [
    "CannotCompile", "Value", "add", "arccos", "arcsin", "arctan", "arctan2", "check_engine",
    "check_gradient", "check_layer", "check_op", "clip", "cos", "cosh", "define_op", "divide",
    "dot", "draw", "erf", "erfc", "exp", "expm1", "gelu", "grad", "gradcheck", "group", "hessian",
    "hypot", "jacobian", "leaky_relu", "log", "log1p", "logsumexp", "maximum", "mean", "minimum",
    "multiply", "negative", "nn", "no_grad", "nodes", "positive", "power", "relu", "sigmoid", "sin",
    "sinh", "softmax", "softplus", "sqrt", "subtract", "tan", "tanh", "value_and_grad", "where",
]  # fmt: skip
