"""Reading PyTorch's tensors without importing PyTorch."""

from __future__ import annotations

import sys
from typing import Any


def is_tensor(x: Any) -> bool:
    return isinstance(x, getattr(sys.modules.get("torch"), "Tensor", ()))


def plain(x: Any) -> Any:
    """A tensor as a NumPy array, which on the CPU shares its memory. All else stays as it is."""
    if not is_tensor(x):
        return x
    return (x.float() if "bfloat" in str(x.dtype) else x).numpy(force=True)
