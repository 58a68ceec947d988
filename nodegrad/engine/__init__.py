"""`Value`, the op table and the backward pass.

Read value.py, chain_rule.py and ops.py first. apply.py makes a node, node.py says what it stores,
and topological.py sorts a graph. docs/backpropagation.md walks through them.
"""

from nodegrad.engine.value import Value

__all__ = ["Value"]
