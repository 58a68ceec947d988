"""Pickles name our modules, so those of format version 1 need the ones that have moved since."""

import sys

from nodegrad.engine import topological
from nodegrad.graph import gradients, neurons


def name_moved_modules() -> None:
    sys.modules["nodegrad.engine.backward"] = topological  # for `nodes`
    sys.modules["nodegrad.engine.gradients"] = gradients  # for `grad`
    sys.modules["nodegrad.engine.tape"] = neurons  # for the `Place` on each bias
