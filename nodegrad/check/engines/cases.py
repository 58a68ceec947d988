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
POINTS = [(1.7, 0.6, -2.3), (-0.8, 2.9, 1.3), (0.35, -1.45, 0.7), (-3.1, -0.55, -1.9)]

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
    """The smallest expressions for each operator and usual method that the class has."""
    texts = _USUAL | _RARE | {name: [f"a.{name}()"] for name in _usual_methods(kind)}
    return {name: found for name, found in texts.items() if hasattr(kind, name)}


def missing_operators(kind: type) -> list[str]:
    return [name for name in _USUAL if not hasattr(kind, name)]


def _usual_methods(kind: type) -> Iterator[str]:
    for name, method in inspect.getmembers(kind, inspect.isfunction):
        ours = FUNCTIONS.get(_our_name(name))
        is_usual = name.lower() in _VARIOUS or (ours and len(ours.op.rules) == 1)
        if is_usual and method.__code__.co_argcount - len(method.__defaults__ or ()) == 1:
            yield name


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
    various = _VARIOUS.intersection(re.findall(r"\.(\w+)\(", text.lower()))

    def ours(match: re.Match[str]) -> str:
        name = _our_name(match[1])
        return f".{name if name not in various else 'log' if 'log' in name else 'positive'}()"

    try:
        value = evaluate(re.sub(r"\.(\w+)\(\)", ours, text), list(map(Value, point))).data
    except NO_ANSWER:
        return None
    return math.nan if various else float(value)
