"""Names that a package imports on first use, so that importing the package stays quick."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any


def lazy_names(
    namespace: dict[str, Any], homes: dict[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A package's `__getattr__` and `__dir__`. `homes` maps its submodules to their names."""
    package = namespace["__name__"]
    home_of = {name: home for home, names in homes.items() for name in (home, *names.split())}

    def load(name: str) -> Any:
        if name not in home_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{home_of[name]}")
        namespace[name] = module if name in homes else getattr(module, name)
        return namespace[name]

    return load, lambda: sorted({*namespace, *home_of})


def lazy_function(module: str, name: str) -> Callable[..., Any]:
    load = cache(lambda: getattr(import_module(module), name))
    return lambda *args, **named: load()(*args, **named)
