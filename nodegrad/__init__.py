"""Backpropagation you can see and trust."""

from typing import TYPE_CHECKING

from nodegrad import migrations as _migrations
from nodegrad.engine.declarations import abs as abs
from nodegrad.engine.declarations import (
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    ceil,
    clip,
    cos,
    cosh,
    digamma,
    divide,
    erf,
    erfc,
    exp,
    exp2,
    expm1,
    floor,
    floor_divide,
    gelu,
    hypot,
    leaky_relu,
    lgamma,
    log,
    log1p,
    log2,
    log10,
    logaddexp,
    logit,
    multiply,
    ndtr,
    negative,
    positive,
    power,
    reciprocal,
    relu,
    remainder,
    sigmoid,
    sign,
    sin,
    sinh,
    softplus,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    where,
    xlogy,
)  # fmt: skip
from nodegrad.engine.declarations import round as round
from nodegrad.engine.functions import dot, logsumexp, maximum, mean, minimum, softmax, take
from nodegrad.engine.functions import sum as sum
from nodegrad.engine.modes import group, no_grad
from nodegrad.engine.op_function import FUNCTIONS as _FUNCTIONS
from nodegrad.engine.topological import nodes
from nodegrad.engine.user_ops import define_op
from nodegrad.engine.value import Value
from nodegrad.graph.gradients import grad
from nodegrad.support.lazy import lazy_function as _lazy_function
from nodegrad.support.lazy import lazy_names as _lazy_names

__version__ = "0.2.0"

globals().update(_FUNCTIONS)  # an op works before it is declared
_migrations.name_moved_modules()
for _hook in ("ufunc", "function"):  # NumPy asks a node what `np.exp` and `np.where` mean
    setattr(
        Value, f"__array_{_hook}__", _lazy_function("nodegrad.arrays.node_array", f"on_{_hook}")
    )

if TYPE_CHECKING:
    from nodegrad import check as check
    from nodegrad import nn
    from nodegrad import testing as testing
    from nodegrad import viz as viz
    from nodegrad.arrays import array
    from nodegrad.check import check_engine, check_gradient, check_layer, check_op, gradcheck
    from nodegrad.compiler import CannotCompile
    from nodegrad.decorator import jit
    from nodegrad.derivatives import hessian, jacobian, value_and_grad
    from nodegrad.viz import draw
else:
    __getattr__, __dir__ = _lazy_names(
        globals(),
        {
            "arrays": "array",
            "check": "gradcheck check_op check_gradient check_layer check_engine",
            "compiler": "CannotCompile",
            "decorator": "jit",
            "derivatives": "value_and_grad jacobian hessian",
            "nn": "",
            "testing": "",
            "viz": "draw",
        },
    )

# `sum`, `abs` and `round` are left out, so that `import *` does not hide Python's own.
__all__ = [
    "CannotCompile",
    "Value",
    "add",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "array",
    "cbrt",
    "ceil",
    "check_engine",
    "check_gradient",
    "check_layer",
    "check_op",
    "clip",
    "cos",
    "cosh",
    "define_op",
    "digamma",
    "divide",
    "dot",
    "draw",
    "erf",
    "erfc",
    "exp",
    "exp2",
    "expm1",
    "floor",
    "floor_divide",
    "gelu",
    "grad",
    "gradcheck",
    "group",
    "hessian",
    "hypot",
    "jacobian", "jit",
    "leaky_relu",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logit",
    "logsumexp",
    "maximum",
    "mean",
    "minimum",
    "multiply",
    "ndtr",
    "negative",
    "nn",
    "no_grad",
    "nodes",
    "positive",
    "power",
    "reciprocal",
    "relu",
    "remainder",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "softplus",
    "sqrt",
    "square",
    "subtract",
    "take", "tan",
    "tanh",
    "value_and_grad",
    "where",
    "xlogy",
]  # fmt: skip
