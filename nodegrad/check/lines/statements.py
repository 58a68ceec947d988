"""What each statement of the user's reads and writes, from its source."""

from __future__ import annotations

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType

_SHAPE_ONLY = {"shape", "size", "ndim", "dtype", "len", "zeros_like", "ones_like", "empty_like"}
_REARRANGING = {"reshape", "ravel", "flatten", "copy", "clone", "transpose", "swapaxes", "squeeze"}
_REARRANGING |= {"concatenate", "hstack", "vstack", "stack", "array", "asarray", "append", "split"}


@dataclass(eq=False)
class Part:
    """One value that a statement computes. It goes to `target`, or is returned, at `path` in that.

    reads: for each name that it uses, code for the name, and for each attribute and item after it
    """

    line: int
    name: str
    value: ast.expr
    target: ast.expr | None = None
    path: tuple[int, ...] = ()
    is_shared: bool = False  # `value` gives several targets at once, or is not known

    def __post_init__(self) -> None:
        self.source = ast.unparse(self.value)
        self.reads = [chain(node) for node in _references(self.value)]
        self.writes = chain(self.target) if self.target else []
        self.is_move = not self.is_shared and _only_rearranges(self.value)
        self.adds = isinstance(getattr(self.value, "op", None), (ast.Add, ast.Sub))


@dataclass(eq=False)
class Statement:
    file: str
    parts: list[Part] = field(default_factory=list)
    returns: bool = False
    mutates: bool = False  # it may change what it reads, as `np.add.at(a, ...)` does
    loop: int | None = None  # the line of the loop that it is in


def statement_at(frame: FrameType) -> Statement | None:
    return _statements(frame.f_code, frame.f_code.co_filename).get(frame.f_lineno)


@functools.lru_cache(maxsize=256)
def _statements(code: CodeType, file: str) -> dict[int, Statement]:
    linecache.checkcache(file)
    tree = _parsed("".join(linecache.getlines(file)))
    node = _definition(tree, code) if tree else None
    if isinstance(node, ast.Lambda):
        body: list[ast.stmt] = [ast.copy_location(ast.Return(node.body), node.body)]
    else:
        body = node.body if node else list(_from_bytecode(code))
    found: dict[int, Statement] = {}
    for simple, loop in _simple_statements(body, None):
        statement = found.get(simple.lineno) or Statement(file, loop=loop)  # as in `a = 1; b = 2`
        statement.parts += _parts(simple, is_known=node is not None)
        statement.returns |= isinstance(simple, ast.Return)
        statement.mutates |= isinstance(simple, ast.Expr) or node is None
        lines = range(simple.lineno, (simple.end_lineno or simple.lineno) + 1)
        found |= dict.fromkeys(lines, statement)
    return found


@functools.lru_cache(maxsize=16)
def _parsed(source: str) -> ast.Module | None:
    try:
        return ast.parse(source)
    except SyntaxError:  # such as a notebook's magic
        return None


def _definition(tree: ast.Module, code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    ends = {(line, column) for _, line, _, column in code.co_positions()}
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
            if min([node.lineno, *(x.lineno for x in node.decorator_list)]) == code.co_firstlineno:
                return node
        elif isinstance(node, ast.Lambda) and code.co_name == "<lambda>":
            is_here = (node.body.end_lineno, node.body.end_col_offset) in ends
            if is_here and node.lineno == code.co_firstlineno:
                return node
    return None


def _from_bytecode(code: CodeType) -> Iterator[ast.stmt]:
    """With no source, as at Python's prompt: for each line, the names that it loads and stores."""
    lines: dict[int, list[dis.Instruction]] = {}
    for step in dis.get_instructions(code):
        lines.setdefault((step.positions and step.positions.lineno) or 0, []).append(step)
    for line, steps in lines.items():
        loaded: list[str] = []
        stored: list[str] = []
        for step in steps:
            names = step.argval if isinstance(step.argval, tuple) else [step.argval]
            if step.opname in ("LOAD_ATTR", "STORE_ATTR") and loaded:
                (loaded if step.opname[0] == "L" else stored).append(f"{loaded.pop()}.{names[0]}")
            elif any(scope in step.opname for scope in ("_FAST", "_DEREF", "LOAD_GLOBAL")):
                (loaded if step.opname[0] == "L" else stored).extend(names)
        returns = steps[-1].opname == "RETURN_VALUE" and not stored
        start = "return " if returns else f"{', '.join(stored)} = " * bool(stored)
        if tree := _parsed(f"{chr(10) * (line - 1)}{start}_({', '.join(loaded)})"):
            yield from tree.body


def _simple_statements(
    body: list[ast.stmt], loop: int | None
) -> Iterator[tuple[ast.stmt, int | None]]:
    for node in body:
        if isinstance(node, (ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Return, ast.Expr)):
            yield node, loop
        elif not isinstance(node, (ast.FunctionDef, ast.ClassDef)):
            inner = node.lineno if isinstance(node, (ast.For, ast.While)) else loop
            for block in ("body", "orelse", "finalbody"):
                yield from _simple_statements(getattr(node, block, []), inner)


def _parts(node: ast.stmt, is_known: bool) -> list[Part]:
    value = getattr(node, "value", None)
    if value is None:
        return []
    target = node.targets[-1] if isinstance(node, ast.Assign) else getattr(node, "target", None)
    if isinstance(node, ast.AugAssign):
        value = ast.copy_location(ast.BinOp(_loaded(node.target), node.op, value), node)
    return list(_split(target, value, (), "", node.lineno, is_known))


def _split(
    target: ast.expr | None,
    value: ast.expr,
    path: tuple[int, ...],
    key: str,
    line: int,
    known: bool,
) -> Iterator[Part]:
    """Each element of `a, b = x, y` or of `return {"W": x, "b": y}` is a part, on its own line."""
    items = _literal_items(value)
    if isinstance(target, (ast.Tuple, ast.List)):
        is_paired = len(items) == len(target.elts)
        for k, one in enumerate(target.elts):
            item = items[k][1] if is_paired else value
            one = one.value if isinstance(one, ast.Starred) else one
            yield from _split(
                one, item, (), "", item.lineno if is_paired else line, known and is_paired
            )
    elif items:
        for k, (name, item) in enumerate(items):
            yield from _split(target, item, (*path, k), name, item.lineno, known)
    else:
        name = key or (ast.unparse(target) if target and not path else known * ast.unparse(value))
        yield Part(line, name, value, target and _loaded(target), path, not known)


def _literal_items(node: ast.expr) -> list[tuple[str, ast.expr]]:
    if isinstance(node, (ast.Tuple, ast.List)):
        return (
            []
            if any(isinstance(x, ast.Starred) for x in node.elts)
            else [("", x) for x in node.elts]
        )
    if isinstance(node, ast.Dict) and None not in node.keys:
        keys = [str(key.value) if isinstance(key, ast.Constant) else "" for key in node.keys]
        return list(zip(keys, node.values, strict=True))
    if isinstance(node, ast.Call) and called(node) == "dict" and not node.args:
        return [(word.arg or "", word.value) for word in node.keywords]
    return []


def called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", getattr(call.func, "id", "")))


def _loaded(target: ast.expr) -> ast.expr:
    return ast.parse(ast.unparse(target), mode="eval").body


def _is_reference(node: ast.AST) -> bool:
    """A name, with any attributes and items after it that can be read twice without harm."""
    if isinstance(node, ast.Subscript):
        calls = (called(x) for x in ast.walk(node.slice) if isinstance(x, ast.Call))
        if not set(calls) <= {"str", "len", "int", "range", "arange", "format"}:
            return False
    is_step = isinstance(node, (ast.Attribute, ast.Subscript))
    return isinstance(node, ast.Name) or (is_step and _is_reference(node.value))  # type: ignore[attr-defined]


def _references(node: ast.AST) -> Iterator[ast.expr]:
    name = called(node) if isinstance(node, ast.Call) else getattr(node, "attr", "")
    if name in _SHAPE_ONLY or isinstance(getattr(node, "ctx", None), ast.Store):
        return
    if isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") in _SHAPE_ONLY:
        return
    if isinstance(node, ast.expr) and _is_reference(node):
        yield node
        for inner in ast.walk(node):
            yield from _references(inner.slice) if isinstance(inner, ast.Subscript) else ()
    elif isinstance(node, ast.Call):
        for child in (getattr(node.func, "value", None), *node.args, *node.keywords):
            yield from _references(child) if child else ()
    else:
        for child in ast.iter_child_nodes(node):
            yield from _references(child)


def chain(node: ast.expr) -> list[CodeType]:
    """Code for `self`, `self.grads` and `self.grads[k]`, given the last."""
    steps: list[CodeType] = []
    while _is_reference(node):
        steps.insert(0, compile(ast.unparse(node), "<nodegrad>", "eval"))
        node = getattr(node, "value", ast.Constant(None))
    return steps


def _only_rearranges(node: ast.AST) -> bool:
    """Whether an expression does no arithmetic on its arrays."""
    if isinstance(node, ast.Call):
        holder = getattr(node.func, "value", None)
        inner = [holder, *node.args[:1]] if holder else node.args[:1]
        return called(node) in _REARRANGING and all(map(_only_rearranges, inner))
    if isinstance(node, (ast.Attribute, ast.Subscript, ast.UnaryOp)) and not hasattr(
        node, "operand"
    ):
        return _only_rearranges(node.value)
    if isinstance(node, (ast.Tuple, ast.List)):
        return all(map(_only_rearranges, node.elts))
    is_number = isinstance(getattr(node, "operand", node), ast.Constant)
    return is_number or isinstance(node, ast.Name)
