"""No recursion: a node goes once all its users have. Closures take the gradient as an argument."""

import numpy as np

import nodegrad as ng


class Value:
    def __init__(self, data, inputs=(), rule=None, name=""):
        self.data, self.grad = np.float64(data), 0.0
        self.inputs, self.rule, self.name = inputs, rule, name

    def __add__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.data + other.data, (self, other), lambda g: (g, g))

    def __mul__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        a, b = self.data, other.data
        return Value(a * b, (self, other), lambda g: (g * b, g * a))
        # bug: return Value(a * b, (self, other), lambda g: (g * b, a))

    def __sub__(self, other):
        return self + other * -1.0

    def tanh(self):
        t = np.tanh(self.data)
        return Value(t, (self,), lambda g: [g * (1 - t**2)])
        # bug: return Value(t, (self,), lambda g: [g * (1 + t**2)])

    def sin(self):
        return Value(np.sin(self.data), (self,), lambda g: [g * np.cos(self.data)])
        # bug: return Value(np.sin(self.data), (self,), lambda g: [-g * np.cos(self.data)])

    def backward(self):
        waiting, stack = {}, [self]
        while stack:
            for node in stack.pop().inputs:
                stack += [] if node in waiting else [node]
                waiting[node] = waiting.get(node, 0) + 1
        self.grad, ready = 1.0, [self]
        while ready:
            user = ready.pop()
            shares = user.rule(user.grad) if user.rule else ()
            for node, share in zip(user.inputs, shares, strict=True):
                node.grad += share
                waiting[node] -= 1
                ready += [node] if not waiting[node] else []
                # bug: ready += [node]


def check():
    return ng.check_engine(Value)
