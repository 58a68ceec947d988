"""Each node stores its local slopes, in slots, and has no name for its op."""

import math

import nodegrad as ng


class Value:
    __slots__ = ("_children", "_slopes", "data", "grad")

    def __init__(self, data, children=(), slopes=()):
        self.data, self.grad, self._children, self._slopes = data, 0, children, slopes

    def __add__(self, that):
        that = that if isinstance(that, Value) else Value(that)
        return Value(self.data + that.data, (self, that), (1, 1))
        # bug: return Value(self.data + that.data, (self, that), (1, -1))

    def __mul__(self, that):
        that = that if isinstance(that, Value) else Value(that)
        return Value(self.data * that.data, (self, that), (that.data, self.data))
        # bug: return Value(self.data * that.data, (self, that), (self.data, that.data))

    def __pow__(self, n):
        return Value(self.data**n, (self,), (n * self.data ** (n - 1),))
        # bug: return Value(self.data**n, (self,), (self.data ** (n - 1),))

    def log(self):
        return Value(math.log(self.data), (self,), (1 / self.data,))
        # bug: return Value(math.log(self.data), (self,), (-1 / self.data,))

    def exp(self):
        return Value(math.exp(self.data), (self,), (math.exp(self.data),))
        # bug: return Value(math.exp(self.data), (self,), (self.data,))

    def relu(self):
        return Value(max(0, self.data), (self,), (float(self.data > 0),))
        # bug: return Value(max(0, self.data), (self,), (1.0,))

    def tanh(self):
        return 1 - 2 / ((self * 2).exp() + 1)
        # bug: return 1 - 2 / (self.exp() + 1)

    def __neg__(self):
        return self * -1

    def __sub__(self, that):
        return self + -that

    def __rsub__(self, that):
        return that + -self

    def __truediv__(self, that):
        return self * that**-1

    def __rtruediv__(self, that):
        return that * self**-1
        # bug: return self * that**-1

    __radd__, __rmul__ = __add__, __mul__

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
                seen.add(node)
                for child in node._children:
                    visit(child)
                order.append(node)
                # bug: order.insert(0, node)

        visit(self)
        self.grad = 1
        for node in order[::-1]:
            for child, slope in zip(node._children, node._slopes, strict=True):
                child.grad += slope * node.grad
                # bug: child.grad = slope * node.grad
                # bug: child.grad += slope


def check():
    return ng.check_engine(Value)
