"""As typed along with a lecture: a closure in each method, and inputs in a set."""

import math

import nodegrad as ng


class Value:
    def __init__(self, data, sources=(), symbol="", label=""):
        self.data, self.label = data, label
        self.grad = 0.0
        # bug: self.grad = 1.0
        self._prev, self._op = set(sources), symbol
        self._backward = lambda: None

    def __add__(self, rhs):
        rhs = rhs if isinstance(rhs, Value) else Value(rhs)
        total = Value(self.data + rhs.data, (self, rhs), "+")
        # bug: total = Value(self.data + rhs.data, (self,), "+")

        def step():
            self.grad += total.grad
            # bug: self.grad = total.grad
            rhs.grad += total.grad
            # bug: rhs.grad += 1.0

        total._backward = step
        return total

    def __mul__(self, rhs):
        rhs = rhs if isinstance(rhs, Value) else Value(rhs)
        # bug: pass
        product = Value(self.data * rhs.data, (self, rhs), "*")

        def step():
            self.grad += rhs.data * product.grad
            # bug: self.grad += self.data * product.grad
            rhs.grad += self.data * product.grad
            # bug: rhs.grad = self.data * product.grad

        product._backward = step
        return product

    def __pow__(self, n):
        assert not isinstance(n, Value)
        power = Value(self.data**n, (self,), f"**{n}")

        def step():
            self.grad += n * self.data ** (n - 1) * power.grad
            # bug: self.grad += n * self.data**n * power.grad
            # bug: self.grad += n * self.data ** (n - 1)

        power._backward = step
        return power

    def tanh(self):
        t = (math.exp(2 * self.data) - 1) / (math.exp(2 * self.data) + 1)
        # bug: t = (math.exp(self.data) - 1) / (math.exp(self.data) + 1)
        squashed = Value(t, (self,), "tanh")

        def step():
            self.grad += (1 - t * t) * squashed.grad
            # bug: self.grad += (1 - t) * squashed.grad

        squashed._backward = step
        # bug: squashed._backward = step()
        return squashed

    def swish(self):
        s = 1 / (1 + math.exp(-self.data))
        gated = Value(self.data * s, (self,), "swish")

        def step():
            self.grad += (s + self.data * s * (1 - s)) * gated.grad
            # bug: self.grad += s * gated.grad

        gated._backward = step
        return gated

    def __neg__(self):
        return self * -1
        # bug: return self * 1

    def __sub__(self, rhs):
        return self + -rhs

    def __rsub__(self, lhs):
        return -self + lhs
        # bug: return self + -lhs

    def __truediv__(self, rhs):
        return self * rhs**-1
        # bug: return self * rhs**-2

    def __rtruediv__(self, lhs):
        return self**-1 * lhs

    __radd__, __rmul__ = __add__, __mul__

    def backward(self):
        order, seen = [], set()

        def visit(node):
            if node not in seen:
            # bug: if True:
                seen.add(node)
                for source in node._prev:
                    visit(source)
                order.append(node)

        visit(self)
        self.grad = 1.0
        # bug: self.grad = 0.0
        for node in reversed(order):
        # bug: for node in order:
            node._backward()


def check():
    return ng.check_engine(Value)
