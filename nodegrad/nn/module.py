"""`Module`: anything that holds parameters."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Mapping
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from nodegrad.engine import Value

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Module:
    """The base of every model. Subclass it, keep `Value`s in attributes, and define `__call__`.

    Parameters are found in the attributes: leaves and other modules, also inside lists, tuples,
    dicts and arrays.
    """

    def __call__(self, x: Any) -> Any:
        raise TypeError(f"{type(self).__name__} needs a method __call__(self, x) for one sample")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # Our layers list their parameters directly, which would miss any that a subclass adds.
        if "parameters" not in vars(cls) and cls.parameters.__module__.startswith("nodegrad."):
            cls.parameters = Module.parameters  # type: ignore[method-assign]

    def parameters(self) -> list[Value]:
        """Every parameter once, in the order that the attributes were set."""
        found: list[Value] = []
        for _, part in parts(self):
            if isinstance(part, Value):
                found.append(part)
            elif part is not self and type(part).parameters is not Module.parameters:
                found += part.parameters()
        return list(dict.fromkeys(found))

    def zero_grad(self) -> None:
        for parameter in self.parameters():
            parameter.grad = 0.0

    # These need NumPy, which is imported only once they are called.

    def predict(self, X: Any, jit: bool | None = None) -> NDArray[Any]:
        """The outputs for each row of X: of shape (rows,) for one output, else (rows, outputs)."""
        from nodegrad.nn.inference import predict

        return predict(self, X, jit)

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """The parameters as arrays in `torch.nn.Linear`'s shapes, under keys like layers.0.bias."""
        from nodegrad.nn.state import state_dict

        return state_dict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take on the weights of a `state_dict`. If they do not fit, nothing changes."""
        from nodegrad.nn.state import load_state_dict

        load_state_dict(self, state)


def parts(model: Module, deep: bool = False) -> Iterator[tuple[tuple[Any, ...], Value | Module]]:
    """The leaves and modules that a model holds, each with its path of names and positions.

    Unless `deep`, it does not look inside other modules that list their own parameters.
    """
    seen: dict[int, Any] = {}  # holds on to each, so that no id is used again
    stack: list[tuple[tuple[Any, ...], Any]] = [((), model)]
    while stack:
        path, part = stack.pop()
        if isinstance(part, Value):
            if part._rule is None:
                yield path, part
        elif id(part) not in seen:
            seen[id(part)] = part
            if isinstance(part, Module):
                yield path, part
                if (
                    not deep
                    and part is not model
                    and type(part).parameters is not Module.parameters
                ):
                    continue
            stack += [((*path, key), inner) for key, inner in contents(part)][::-1]


def contents(holder: Any) -> list[tuple[Any, Any]]:
    """What a module or a container holds, by name or position."""
    if isinstance(holder, (Module, SimpleNamespace)):
        slots = (name for kind in type(holder).__mro__ for name in vars(kind).get("__slots__", ()))
        return [*vars(holder).items(), *((name, getattr(holder, name, None)) for name in slots)]
    if isinstance(holder, Mapping):
        return list(holder.items())
    if isinstance(holder, (list, tuple, deque)):
        return list(enumerate(holder))
    if getattr(holder, "dtype", None) == "O" and holder.ndim:
        return list(enumerate(holder.tolist()))
    return []
