"""Telling the user's own code from that of libraries, and naming a place in it."""

from __future__ import annotations

import linecache
import os
import sys

Place = tuple[str, int]  # a file and a line

_LIBRARIES = {"nodegrad", "numpy", "scipy", "pandas", "sklearn", "matplotlib"}


def is_library(module: str | None) -> bool:
    """Whether a module is Python's own, or of a package that we know."""
    package = str(module).partition(".")[0]
    if package in sys.stdlib_module_names:  # a learner's file may go by such a name too
        return (_file(package) or sys.base_prefix).startswith(sys.base_prefix)
    return package in _LIBRARIES


def is_installed(package: str) -> bool:
    return "-packages" in _file(package)


def _file(module: str) -> str:
    return getattr(sys.modules.get(module), "__file__", None) or ""


def short(place: Place) -> str:
    return f"{place[0].removeprefix(os.getcwd() + os.sep)}:{place[1]}"


def place_of(function: object) -> Place | None:
    """Where a function is written. One such as `math.cos` is nowhere."""
    code = getattr(function, "__code__", None)
    return (code.co_filename, code.co_firstlineno) if code else None


def in_brackets(place: Place | None) -> str:
    return f" ({short(place)})" if place else ""


def quoted(place: Place) -> str:
    """The place, and the line that is there."""
    return f"{short(place)}: {linecache.getline(*place).strip()}".removesuffix(": ")
