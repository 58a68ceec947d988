"""Gradients compared with finite differences: verdicts, culprits and the report."""

from nodegrad.check.array_checks import check_gradient
from nodegrad.check.engines.marking import check_engine
from nodegrad.check.graph_checks import gradcheck
from nodegrad.check.layer_checks import check_layer
from nodegrad.check.op_checks import check_op
from nodegrad.check.report import Report, Row

__all__ = [
    "Report", "Row", "check_engine", "check_gradient", "check_layer", "check_op", "gradcheck",
]  # fmt: skip
