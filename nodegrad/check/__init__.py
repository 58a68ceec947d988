"""Gradients compared with finite differences: verdicts, culprits and the report."""

from nodegrad.check.arrays import check_gradient
from nodegrad.check.graphs import check_op, gradcheck
from nodegrad.check.report import Report, Row

__all__ = ["Report", "Row", "check_gradient", "check_op", "gradcheck"]
