"""The arguments of NumPy's functions that our versions need not know."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np

from nodegrad.arrays.elements import Function

_OF_NO_ACCOUNT = {"casting", "copy", "dtype", "order", "overwrite_input", "signature", "subok"}


def of_ufunc(options: dict[str, Any]) -> dict[str, Any]:
    if options.get("dtype") is not None and np.dtype(options["dtype"]).kind not in "fOb":
        raise TypeError(f"a node is a float, so dtype cannot be {options['dtype']}")
    return {key: x for key, x in options.items() if key not in _OF_NO_ACCOUNT}


def of_function(function: Function, args: Any, options: Any) -> tuple[Any, dict[str, Any]]:
    """From `out` on they go by name, and those that are left at their defaults are dropped."""
    parameters = _parameters(function)
    names = list(parameters)
    is_fixed = "out" in names and parameters["out"].kind is not inspect.Parameter.KEYWORD_ONLY
    cut = names.index("out") if is_fixed else len(args)
    named = dict(zip(names[cut:], args[cut:], strict=False)) | options
    given = {
        k: x for k, x in named.items() if k not in parameters or x is not parameters[k].default
    }
    return args[:cut], of_ufunc(given)


@functools.cache
def _parameters(function: Function) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function).parameters
    except ValueError:  # it is written in C
        return {}
