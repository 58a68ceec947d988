"""The expressions that a class is tried on, and their values on floats."""

from __future__ import annotations

import inspect
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from nodegrad.engine import Value
from nodegrad.engine.op_function import FUNCTIONS
from nodegrad.engine.primitives import NO_ANSWER
from nodegrad.graph.recognition import OTHER_NAMES

NAMES = ("a", "b", "c")
POINTS = [
    (1.7, 0.6, -2.3),
    (-0.8, 2.9, 1.3),
    (0.35, -1.45, 0.7),
    (-3.1, -0.55, -1.9),
    (7.3, 1.1, 0.4),
]

_USUAL = {
    "__add__": ["a + b", "a + 3"],
    "__mul__": ["a * b", "a * 3"],
    "__neg__": ["-a"],
    "__pow__": ["a ** 3", "a ** 2", "a ** -1", "a ** 0.5", "a ** b"],
    "__sub__": ["a - b", "a - 3"],
    "__truediv__": ["a / b", "a / 3"],
    "__radd__": ["3 + a"],
    "__rmul__": ["3 * a"],
    "__rsub__": ["3 - a"],
    "__rtruediv__": ["3 / a"],
}
_RARE = {
    "__rpow__": ["3 ** a"],
    "__abs__": ["abs(a)"],
    "__iadd__": ["h = a * b; g = h; h += a; h * g"],
}
# People define these in more than one way, so their gradients are checked and their values not.
_VARIOUS = {"gelu", "leaky_relu", "leakyrelu", "elu", "selu", "silu", "swish", "mish", "square"}
_VARIOUS |= {"log2", "log10", "reciprocal", "softsign", "cube", "inv"}

# Around one op's expression, each of these shows one more kind of fault.
COMPANY = {
    "({0}) * c": "the slope is not multiplied by the result's gradient, out.grad",
    "a = a * c; {0}": "an input is missing from the result's children",
    "b = b * c; {0}": "an input is missing from the result's children",
    "({0}) + ({0})": "the gradient is overwritten instead of added, so write +=",
}
# Only a topological sort gets all of these right, whichever way it walks and its sets are ordered.
DIAMONDS = [
    "h = a * b; h * h",
    "h = a * b; h * c + h",
    "h = a * b; h + h * c",
    "h = a * b; (h + c) * (h + a)",
    "h = a * b; g = h * c + a; g * h + (g * b + h)",
    "h = a * b; g = h * c + a; (h + b * g) + h * g",
]


def expressions(kind: type) -> dict[str, list[str]]:
    """The smallest expressions for each of the class's operators, and methods that are ops."""
    texts = _USUAL | _RARE | {name: _calls(name, method) for name, method in _methods(kind)}
    return {name: found for name, found in texts.items() if found and hasattr(kind, name)}


def missing_operators(kind: type) -> list[str]:
    return [name for name in _USUAL if not hasattr(kind, name)]


def method_names(kind: type) -> list[str]:
    return [name for name, _ in _methods(kind)]


def _methods(kind: type) -> Iterator[tuple[str, Any]]:
    """Those with a usual name, and others that make a node and are not meant to cut the graph."""
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        is_usual = name.lower() in _VARIOUS or _our_name(name) in FUNCTIONS
        is_other = name[0] != "_" and not re.search("back|grad|detach|copy|clone|stop", name)
        is_method = not isinstance(inspect.getattr_static(kind, name), staticmethod)
        if is_method and (is_usual or (is_other and kind.__name__ in method.__code__.co_names)):
            yield name, method


def _calls(name: str, method: Any) -> list[str]:
    """With no argument, and with a setting such as a slope, an exponent or a base."""
    most = method.__code__.co_argcount
    least = most - len(method.__defaults__ or ())
    return [f"a.{name}()"] * (least == 1) + [f"a.{name}(3)"] * (least <= 2 == most)


def is_known(text: str) -> bool:
    """Whether every method in an expression has one meaning, which is that of an op of ours."""
    for name, setting in re.findall(r"\.(\w+)\((3?)\)", text):
        ours = FUNCTIONS.get(_our_name(name))
        if setting or name.lower() in _VARIOUS or not ours or len(ours.op.rules) != 1:
            return False
    return True


def _our_name(name: str) -> str:
    return OTHER_NAMES.get(name.lower(), name.lower())


def cases(texts: Sequence[str], points: Sequence[Any]) -> Iterator[tuple[str, tuple[float, ...]]]:
    """Each expression at those points that are in its domain."""
    for text in texts:
        count = max(map(NAMES.index, re.findall(r"\b[abc]\b", text))) + 1
        yield from ((text, p[:count]) for p in points if on_floats(text, p) is not None)


def evaluate(text: str, inputs: Sequence[Any]) -> Any:
    """The text is always made from the tables above."""
    *steps, last = text.split("; ")
    names = dict(zip(NAMES, inputs, strict=False))
    exec("\n".join(steps), names)
    return eval(last, names)


def on_floats(text: str, point: Sequence[float]) -> float | None:
    """The value by our own ops: None outside the domain, and NaN where definitions differ."""
    if not is_known(text):
        return math.nan
    ours = re.sub(r"\.(\w+)\(", lambda match: f".{_our_name(match[1])}(", text)
    try:
        return float(evaluate(ours, list(map(Value, point))).data)
    except NO_ANSWER:
        return None
