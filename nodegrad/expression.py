"""Typed mathematics as a graph. The text is parsed with `ast` and never run as Python."""

from __future__ import annotations

import ast
import math
import operator
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Any, NoReturn

from nodegrad.engine import Value, functions

MOST_CHARACTERS = 10_000
MOST_DEPTH = 300  # operations inside one another; each term of a sum adds one

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_SAME = functions.FUNCTIONS
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **_SAME,
    **{name.replace("arc", "a"): _SAME[name] for name in _SAME if name.startswith("arc")},
    **{"ln": _SAME["log"], "pow": _SAME["power"], "σ": _SAME["sigmoid"]},
    **dict.fromkeys(("max", "maximum"), functions.maximum),
    **dict.fromkeys(("min", "minimum"), functions.minimum),
    "sum": lambda *xs: functions.sum(xs),
    "mean": lambda *xs: functions.mean(xs),
    "logsumexp": lambda *xs: functions.logsumexp(xs),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: _SAME["add"], ast.Sub: _SAME["subtract"], ast.Mult: _SAME["multiply"]},
    **{ast.Div: _SAME["divide"], ast.Pow: _SAME["power"], ast.USub: _SAME["negative"]},
    **{ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge},
    ast.UAdd: lambda x: x,
}
_SPELLINGS = {"^": "**", "÷": "/", "≤": "<=", "≥": ">=", "\n": ";", "\r": ";"}
_SPELLINGS |= dict.fromkeys("−–—‐‑", "-") | dict.fromkeys("×·⋅∙∗", "*")
_IGNORED = re.compile(r"#.*|(?<=\w)\([\w ,]*\)(?= *=[^=])")  # comments, and the (x) of f(x) = ...
_HINTS = {
    r"\blambda\b": "lambda is a reserved word: write lam or λ",
    r"\*\*\([^()]*\) *\*\*": "a power of a power is ambiguous here: add parentheses",
    "√": "write sqrt(x)",
    r"\|": "write abs(x)",
    r"\w\*\*\([^()]*\)\(": "put the power after the argument, as in sin(x)^2",
}


class ExpressionError(ValueError):
    """One line that says what is wrong, and where."""


def plain_spelling(text: str) -> tuple[str, list[int]]:
    """Pasted text in Python's spelling, and for each character where it stood in `text`."""
    raised = [unicodedata.decomposition(char).startswith("<super>") for char in f"{text} "]
    pieces = []
    for k, char in enumerate(text):
        piece = "".join(_SPELLINGS.get(c, c) for c in unicodedata.normalize("NFKC", char))
        if raised[k]:
            piece = "**(" * (not raised[k - 1]) + piece + ")" * (not raised[k + 1])
        invisible = unicodedata.category(char) == "Cf"  # common in pasted text
        pieces.append("" if invisible else " " if piece.isspace() else piece)
    return "".join(pieces), [k for k, piece in enumerate(pieces) for _ in piece]


def build(text: str, variables: dict[str, float]) -> Value:
    """The graph of the last statement in `text`. Variables and named steps label their nodes."""
    leaves = {name: Value(number, label=name) for name, number in variables.items()}
    result = _Builder(text, leaves).run()
    return result if isinstance(result, Value) else Value(result)


class _Builder:
    def __init__(self, text: str, names: dict[str, Any]) -> None:
        if len(text) > MOST_CHARACTERS:
            raise ExpressionError(f"the expression is longer than {MOST_CHARACTERS:,} characters")
        self.text, self.names = text, names
        self.source, self.origins = plain_spelling(_IGNORED.sub(lambda m: " " * len(m[0]), text))
        self.start = 0  # of the statement being read

    def run(self) -> Any:
        result = None
        for match in re.finditer(r"[^; ][^;]*", self.source):
            self.start = match.start()
            result = self._statement(self._parse(match.group()))
        if result is None:
            raise ExpressionError("the expression is empty")
        return result

    def _parse(self, statement: str) -> ast.stmt:
        self.statement = statement
        for k, char in enumerate(statement):
            if not char.isprintable():
                self._fail(k, f"cannot read the character {char!r}")
        for pattern, hint in _HINTS.items():
            if found := re.search(pattern, statement):
                self._fail(found.start(), hint)
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.parse(statement).body[0]
        except SyntaxError as error:
            where = min((error.offset or len(statement) + 1) - 1, len(statement))
            hint = " (write * between factors)" if re.search("literal|comma", error.msg) else ""
            self._fail(where, f"syntax error: {error.msg.partition('. Perhaps')[0]}{hint}")
        except (RecursionError, MemoryError):
            self._fail(0, f"the expression is nested more than {MOST_DEPTH} deep")

    def _statement(self, statement: ast.stmt) -> Any:
        match statement:
            case ast.Expr(value):
                return self._value(value, 0)
            case ast.Assign([ast.Name(name)], value):
                result = self._value(value, 0)
                if not isinstance(result, Value):
                    result = Value(result)
                result.label = result.label or name
                self.names[name] = result
                return result
        self._fail(statement, "write an expression, or name = expression")

    def _value(self, node: ast.expr, depth: int) -> Any:
        if depth > MOST_DEPTH:
            self._fail(node, f"the expression is nested more than {MOST_DEPTH} deep")
        function, arguments = self._form(node)
        operands = [self._value(argument, depth + 1) for argument in arguments]
        try:
            result = function(*operands)
        except (ArithmeticError, ValueError, TypeError) as error:
            self._fail(node, str(error))
        if not math.isfinite(result.data if isinstance(result, Value) else result):
            self._fail(node, "this is too large for a float")
        return result

    def _form(self, node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
        """The allowed forms, each as a function and what to apply it to."""
        match node:
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return lambda: float(number), []
            case ast.Name(name) if name in self.names or name in CONSTANTS:
                return lambda: self.names.get(name, CONSTANTS.get(name)), []
            case ast.Name(name):
                self._fail(node, f"{name} has no value: add {name}=1.5{_or(name, self.names)}")
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in _OPERATORS
            ):
                return _OPERATORS[type(op)], [left, right]
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)], [operand]
            case ast.Call(
                ast.Name(name) | ast.Attribute(ast.Name("np" | "math"), name), arguments, []
            ) if name.lower() in _FUNCTIONS:
                return _FUNCTIONS[name.lower()], arguments
            case ast.Call(ast.Name(name), _, []):
                hint = ": write * between factors" if name in self.names else _or(name, _FUNCTIONS)
                self._fail(node, f"unknown function {name}{hint}")
        self._fail(node, "only numbers, names, + - * / ^, comparisons and functions are allowed")

    def _fail(self, place: int | ast.expr | ast.stmt, problem: str) -> NoReturn:
        if not isinstance(place, int):  # ast counts in bytes
            place = len(self.statement.encode()[: place.col_offset].decode())
        column = [*self.origins, len(self.text)][self.start + place]
        excerpt = f"{self.text[max(0, column - 20) : column]}▶{self.text[column : column + 20]}"
        line = f"column {column + 1}: {problem}, at: {excerpt}"
        raise ExpressionError("".join(c if c.isprintable() else " " for c in line))


def _or(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), 1)
    return f" (or did you mean {close[0]}?)" if close else ""
