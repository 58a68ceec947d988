"""Pictures of graphs, checks, networks and training."""

from nodegrad.viz.layout import Digraph, LayoutError
from nodegrad.viz.picture import Picture, draw, draw_dot

__all__ = ["Digraph", "LayoutError", "Picture", "draw", "draw_dot"]
