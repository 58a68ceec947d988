"""One function knows every op's derivative. Inputs are parents, and constants get no node."""

import math

import nodegrad as ng


class Value:
    def __init__(self, data, parents=(), op=None, constant=None):
        self.data, self.grad = data, 0.0
        self.parents, self.op, self.constant = list(parents), op, constant

    def __add__(self, other):
        if not isinstance(other, Value):
            return Value(self.data + other, [self], "add")
        return Value(self.data + other.data, [self, other], "add")

    def __sub__(self, other):
        other = other if isinstance(other, Value) else Value(other)
        return Value(self.data - other.data, [self, other], "sub")
        # bug: return Value(other.data - self.data, [self, other], "sub")

    def __mul__(self, other):
        return Value(self.data * wrap(other).data, [self, wrap(other)], "mul")

    def __truediv__(self, other):
        return Value(self.data / wrap(other).data, [self, wrap(other)], "div")

    def __pow__(self, n):
        return Value(self.data**n, [self], "pow", n)

    def tanh(self):
        return Value(math.tanh(self.data), [self], "tanh")

    def sigmoid(self):
        return Value(1 / (1 + math.exp(-self.data)), [self], "sigmoid")
        # bug: return Value(1 / (1 + math.exp(self.data)), [self], "sigmoid")

    def backward(self):
        self.grad = 1.0
        for node in reversed(in_order(self, [])):
            propagate(node)


def wrap(x):
    return x if isinstance(x, Value) else Value(x)


def in_order(node, order):
    if not any(node is other for other in order):
        for parent in node.parents:
            in_order(parent, order)
        order.append(node)
    return order


def propagate(node):
    a, b = (*node.parents, None, None)[:2]
    if node.op == "add":
        for parent in node.parents:
            parent.grad += node.grad
            # bug: parent.grad = node.grad
    elif node.op == "sub":
        a.grad += node.grad
        b.grad -= node.grad
        # bug: b.grad += node.grad
    elif node.op == "mul":
        a.grad += b.data * node.grad
        b.grad += a.data * node.grad
        # bug: b.grad += a.data
    elif node.op == "div":
        a.grad += node.grad / b.data
        b.grad -= node.grad * a.data / b.data**2
        # bug: b.grad -= node.grad * a.data / b.data
    elif node.op == "pow":
        a.grad += node.constant * a.data ** (node.constant - 1) * node.grad
    elif node.op == "tanh":
        a.grad += (1 - node.data**2) * node.grad
        # bug: a.grad += (1 - a.data**2) * node.grad
    elif node.op == "sigmoid":
        a.grad += node.data * (1 - node.data) * node.grad
        # bug: a.grad = node.data * (1 - node.data) * node.grad


def check():
    return ng.check_engine(Value)
