"""Layers for images of shape (channels, height, width). One channel may go without its axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nodegrad.arrays import NodeArray
from nodegrad.arrays.elements import objects
from nodegrad.engine.fast_paths import dots
from nodegrad.nn.array_layers import ArrayLayer, as_nodes, drawn
from nodegrad.nn.layers import Seed, generator

Size = int | Sequence[int]  # for both ways, or down and across


def _pair(size: Size, name: str, least: int = 1) -> list[int]:
    given = np.ravel(size)
    if given.dtype.kind not in "iu" or given.size not in (1, 2) or given.min() < least:
        raise ValueError(f"{name} is one or two whole numbers from {least} up, not {size!r}")
    return np.broadcast_to(given, 2).tolist()  # type: ignore[no-any-return]


def _windows(image: Any, size: list[int], stride: list[int]) -> Any:
    """Of shape (..., rows, columns, window's height, window's width)."""
    if image.ndim < 2 or image.shape[-2] < size[0] or image.shape[-1] < size[1]:
        raise ValueError(f"a window of {size} does not fit an image of the shape {image.shape}")
    windows = sliding_window_view(np.asarray(image), size, axis=(-2, -1))
    return windows[..., :: stride[0], :: stride[1], :, :]


class Conv2d(ArrayLayer):
    """Each output is one weighted sum of a window over all the channels."""

    ARGUMENTS = ("in_channels", "out_channels", "kernel_size", "stride", "padding", "bias")

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        *,
        bias: bool = True,
        seed: Seed = None,
    ) -> None:
        self.kernel_size, self.stride = _pair(kernel_size, "kernel_size"), _pair(stride, "stride")
        self.padding, rng = _pair(padding, "padding", least=0), generator(seed)
        shape = [out_channels, in_channels, *self.kernel_size]

        def draw() -> float:
            return float(rng.uniform(-1, 1) / np.sqrt(np.prod(shape[1:])))

        self.weight = drawn(shape, "kernel", draw)
        self.bias = drawn(shape[:1], "bias", draw) if bias else None
        self.in_channels, self.out_channels = int(in_channels), int(out_channels)

    def forward(self, x: Any) -> NodeArray:
        image = np.asarray(x[None] if x.ndim == 2 else x)
        if image.ndim != 3 or len(image) != self.in_channels:
            raise ValueError(
                f"this Conv2d takes the shape ({self.in_channels}, height, width), not {x.shape}"
            )
        padded = np.pad(image, [(0, 0), *((n, n) for n in self.padding)])
        windows = np.moveaxis(_windows(padded, self.kernel_size, self.stride), 0, 2)
        patches = windows.reshape(-1, self.weight[0].size).tolist()
        kernels = np.asarray(self.weight).reshape(self.out_channels, -1).tolist()
        if self.bias is not None:
            kernels = [[*kernel, b] for kernel, b in zip(kernels, self.bias, strict=True)]
            patches = [[*patch, 1.0] for patch in patches]
        return objects(dots(kernels, patches), (-1, *windows.shape[:2])).view(NodeArray)


class _Pool(ArrayLayer):
    ARGUMENTS = ("kernel_size", "stride")

    def __init__(self, kernel_size: Size, stride: Size | None = None) -> None:
        self.kernel_size = _pair(kernel_size, "kernel_size")
        self.stride = _pair(kernel_size if stride is None else stride, "stride")

    def windows(self, x: Any) -> Any:
        return as_nodes(_windows(x, self.kernel_size, self.stride))


class MaxPool2d(_Pool):
    """The largest of each window. Ties share the gradient evenly."""

    def forward(self, x: Any) -> Any:
        return self.windows(x).max(axis=(-2, -1))


class AvgPool2d(_Pool):
    """The mean of each window."""

    def forward(self, x: Any) -> Any:
        return self.windows(x).mean(axis=(-2, -1))
