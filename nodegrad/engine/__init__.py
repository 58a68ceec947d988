"""`Value`, the op table, the backward pass, and the graph as a flat tape."""

from nodegrad.engine import functions
from nodegrad.engine.value import Value

__all__ = ["Value", "functions"]
