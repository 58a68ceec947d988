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
from nodegrad.engine.op_function import FUNCTIONS
from nodegrad.support.words import listing

MOST_CHARACTERS = 10_000
MOST_DEPTH = 300  # operations inside one another; each term of a sum adds one

CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
_SAME = FUNCTIONS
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
_SPELLINGS = {"^": "**", "÷": "/", "≤": "<=", "≥": ">="}
_SPELLINGS |= dict.fromkeys("−–—‐‑", "-") | dict.fromkeys("×·⋅∙∗", "*")
_LINE_ENDS = tuple("\n\r\x85\u2028\u2029")
_IGNORED = re.compile(
    r"#[^\r\n]*|(?<=\w)\([\w ,]*\)(?= *=[^=])"
)  # comments, and the (x) of f(x) = ...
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
        piece = "\n" if piece in _LINE_ENDS else " " if piece.isspace() else piece
        pieces.append("" if invisible else piece)
    return "".join(pieces), [k for k, piece in enumerate(pieces) for _ in piece]


def build(text: str, variables: dict[str, float], remarks: list[str] | None = None) -> Value:
    """The graph of the last statement in `text`. Variables and named steps label their nodes.

    `remarks` gets a line if any of those has no part in the result.
    """
    leaves = {name: Value(number, label=name) for name, number in variables.items()}
    builder = _Builder(text, leaves)
    result = builder.run()
    if builder.unused and remarks is not None:
        remarks.append(f"the result does not use {listing(builder.unused)}")
    return result if isinstance(result, Value) else Value(result)


class _Builder:
    def __init__(self, text: str, names: dict[str, Any]) -> None:
        if len(text) > MOST_CHARACTERS:
            raise ExpressionError(f"the expression is longer than {MOST_CHARACTERS:,} characters")
        self.text, self.names = text, names
        self.source, self.origins = plain_spelling(_IGNORED.sub(lambda m: " " * len(m[0]), text))
        self.start = 0  # of the statement being read
        self.unused = list(names)

    def run(self) -> Any:
        statements = list(re.finditer(r"[^; ][^;]*", self._with_lines_settled()))
        if not statements:
            raise ExpressionError("the expression is empty")
        for match in statements:
            self.start, is_last = match.start(), match is statements[-1]
            statement = self._parse(match.group())
            result = self._statement(statement, is_last)
        return result

    def _with_lines_settled(self) -> str:
        """The source, with each line break made a space if the statement goes on, and else a ;."""
        done = ""
        for line in re.findall(r"[^\n]*\n?", self.source):
            before, text = done.rpartition(";")[2].strip(), line.strip()
            if before and text and not self._goes_on(before, text.partition(";")[0], len(done)):
                done = done[:-1] + ";"
            done += line.replace("\n", " ")
        return done

    def _goes_on(self, before: str, line: str, place: int) -> bool:
        if before[-1] in "+-*/,=<>" or before.count("(") > before.count(")"):
            return True
        step = re.match(r"(\w+) *=", before)
        uses_step = step and step[1] in re.findall(r"\w+", line)
        if step and line[:1] in ("+", "-") and (uses_step or re.match(r"-\S", self.source[place:])):
            is_new = [*self.names, *re.findall(r"(\w+) *=", self.source[:place])].count(step[1]) < 2
            if is_new and uses_step:
                return False  # as in "z = x + 1" and then "-z"
            self._fail(place, "this line may be new or not: join it to the last, or add ;")
        return line[:1] in tuple("+-*/<>")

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

    def _statement(self, statement: ast.stmt, is_last: bool) -> Any:
        match statement:
            case ast.Expr(value) if is_last:
                return self._value(value, 0)
            case ast.Expr():
                self._fail(0, "nothing uses this: write name = before it, or join it to the next")
            case ast.Assign([ast.Name(name)], value):
                result = self._value(value, 0)
                if not isinstance(result, Value):
                    result = Value(result)
                result.label = result.label or name
                self.names[name] = result
                self.unused += [name] * (not is_last)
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
                if name in self.unused:  # the latest step of that name
                    del self.unused[-1 - self.unused[::-1].index(name)]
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
