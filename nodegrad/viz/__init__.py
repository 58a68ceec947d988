"""Pictures of graphs, checks, networks and training."""

from typing import TYPE_CHECKING

from nodegrad.support.lazy import lazy_names
from nodegrad.viz.digraph import Digraph
from nodegrad.viz.layout import LayoutError
from nodegrad.viz.picture import Picture, draw, draw_dot

if TYPE_CHECKING:
    from nodegrad.viz.plots import plot_boundary, plot_cost, plot_gradients, plot_loss, plot_slope
else:
    __getattr__, __dir__ = lazy_names(
        globals(), {"plots": "plot_boundary plot_cost plot_gradients plot_loss plot_slope"}
    )

__all__ = [
    "Digraph", "LayoutError", "Picture", "draw", "draw_dot", "plot_boundary", "plot_cost",
    "plot_gradients", "plot_loss", "plot_slope",
]  # fmt: skip
