"""A progress bar that shows only to a person who is waiting."""

from __future__ import annotations

import sys
import time
from typing import Any, Self

DELAY = 0.5  # seconds; quicker work never shows a bar, nor pays for importing tqdm


class Progress:
    def __init__(self, total: float, title: str, show: bool | None = None) -> None:
        """With `show=None`, the bar is for terminals and notebooks and stays out of logs."""
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self.show = watched if show is None else show
        self.show_from = time.monotonic() + (0 if show else DELAY)
        self.total, self.title = total, title
        self.done = 0.0
        self.bar: Any = None

    def advance(self, amount: float, remark: str = "") -> None:
        self.done = min(self.done + amount, self.total)
        if self.bar is None and self.show and time.monotonic() >= self.show_from:
            from tqdm import tqdm

            layout = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"
            self.bar = tqdm(desc=self.title, total=self.total, bar_format=layout, initial=self.done)
        if self.bar is not None:
            self.bar.total = self.total
            self.bar.set_postfix_str(remark, refresh=False)
            self.bar.update(self.done - self.bar.n)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.bar is not None:
            self.bar.close()
