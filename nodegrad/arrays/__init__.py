"""NumPy's functions on nodes. An array is only a container: each element is a scalar node.

node_array.py receives NumPy's calls, and hands plain arrays of objects to the other files.
"""

from nodegrad.arrays.node_array import NodeArray, array, on_function, on_ufunc

__all__ = ["NodeArray", "array", "on_function", "on_ufunc"]
