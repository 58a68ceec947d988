"""Each node has a method for its own step, and the pass starts by zeroing every gradient."""

import math

import nodegrad as ng


class Value:
    def __init__(self, data, children=(), op=""):
        self.data, self.grad, self.children, self._op = data, None, tuple(children), op

    def __add__(self, other):
        return Value(self.data + self._node(other).data, (self, self._node(other)), "+")

    def __mul__(self, other):
        return Value(self.data * self._node(other).data, (self, self._node(other)), "*")

    def __sub__(self, other):
        return self + self._node(other) * -1

    def __rsub__(self, other):
        return self._node(other) - self
        # bug: return self - other

    def tanh(self):
        return Value(math.tanh(self.data), (self,), "tanh")

    def ReLU(self):
        return Value(max(self.data, 0.0), (self,), "ReLU")
        # bug: return Value(abs(self.data), (self,), "ReLU")

    def _node(self, x):
        return x if isinstance(x, Value) else Value(x)

    def _backward(self):
        for k, child in enumerate(self.children):
            if self._op == "+":
                child.grad += self.grad
            elif self._op == "*":
                child.grad += self.grad * self.children[1 - k].data
                # bug: child.grad += self.grad * self.children[k].data
            elif self._op == "tanh":
                child.grad += self.grad * (1 - self.data**2)
            else:
                child.grad += self.grad * (self.data > 0)
                # bug: child.grad += self.grad * (self.data >= 0)

    def backward(self):
        order, stack = {}, [(self, False)]
        while stack:
            node, is_done = stack.pop()
            if is_done:
                order[node] = node.grad = 0.0
            elif node not in order:
                stack += [(node, True), *((child, False) for child in node.children)]
        self.grad = 1.0
        for node in reversed(order):
            node._backward()


def check():
    return ng.check_engine(Value)
