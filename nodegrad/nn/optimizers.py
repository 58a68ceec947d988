"""Update rules, with PyTorch's equations, arguments and defaults.

Each rule is written once, in terms of an `m` like the op table's. `step` runs it on NumPy arrays,
and `fit` compiles the same lines.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from nodegrad.arrays.elements import floats_of
from nodegrad.engine import Value
from nodegrad.engine.node import is_leaf, numbers_of, set_numbers
from nodegrad.engine.numbers import as_float
from nodegrad.engine.primitives import ARRAYS

Update = tuple[Any, list[Any]]  # the new weights, and the new state


class Diverged(ValueError, ArithmeticError):
    """Training has reached numbers that it cannot go on from."""


class Optimizer:
    """The base of the optimizers. `state` has a row for each thing that the rule remembers."""

    def __init__(
        self, params: Iterable[Value], lr: float, weight_decay: float, maximize: bool, memory: int
    ) -> None:
        if not hasattr(params, "__iter__"):
            raise TypeError("an optimizer takes a list of Values, such as model.parameters()")
        params = list(params)
        if any(isinstance(p, dict) for p in params):
            raise TypeError("there are no parameter groups: make an optimizer for each group")
        self.params = list(dict.fromkeys(params))
        if not self.params or not all(isinstance(p, Value) and is_leaf(p) for p in self.params):
            raise ValueError(
                "an optimizer takes one or more leaf Values, such as model.parameters()"
            )
        self.lr = _within("lr", lr)
        self.weight_decay = _within("weight_decay", weight_decay)
        self.maximize = maximize
        self.state = np.zeros((memory, len(self.params)))
        self.steps = 0

    def zero_grad(self, set_to_none: bool = True) -> None:
        """A `grad` is always a number, so it becomes 0 whatever PyTorch's `set_to_none` says."""
        for p in self.params:
            p.grad = 0.0

    def step(self) -> None:
        """Update each parameter from its `.grad`. If any would not be finite, none changes."""
        weights = floats_of(numbers_of(self.params))
        try:
            grads = floats_of([p.grad for p in self.params])
        except struct.error:
            raise TypeError("a parameter's grad is no number: to clear it, set it to 0") from None
        with np.errstate(all="ignore"):
            weights, state = self.update(
                ARRAYS, weights, grads, list(self.state), self.rate(), self.steps + 1.0
            )
        if not np.isfinite(weights).all():
            raise Diverged("this step would make a weight infinite or NaN")
        self.state, self.steps = np.reshape(state, self.state.shape), self.steps + 1
        set_numbers(self.params, np.ascontiguousarray(weights, float).data)

    def rate(self) -> float:
        return _within("lr", self.lr)

    def reset(self) -> None:
        """Forget all momentum and averages."""
        self.state, self.steps = np.zeros_like(self.state), 0

    def update(self, m: Any, w: Any, grad: Any, state: list[Any], lr: Any, t: Any) -> Update:
        """Step number t, counted from 1."""
        w, grad = self.decay(w, -grad if self.maximize else grad, lr)
        return self.rule(m, w, grad, state, lr, t)

    def decay(self, w: Any, grad: Any, lr: Any) -> tuple[Any, Any]:
        return w, grad + self.weight_decay * w if self.weight_decay else grad

    def rule(self, m: Any, w: Any, grad: Any, state: list[Any], lr: Any, t: Any) -> Update:
        raise NotImplementedError


class SGD(Optimizer):
    """Gradient descent, with or without momentum."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay, maximize, memory=1)
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a momentum above 0 and no dampening")
        self.momentum = _within("momentum", momentum)
        self.dampening, self.nesterov = _within("dampening", dampening), nesterov

    def rule(self, m: Any, w: Any, grad: Any, state: list[Any], lr: Any, t: Any) -> Update:
        if not self.momentum:
            return w - lr * grad, state
        velocity = self.momentum * state[0] + m.where(t > 1, 1 - self.dampening, 1.0) * grad
        direction = grad + self.momentum * velocity if self.nesterov else velocity
        return w - lr * direction, [velocity]


class AdaGrad(Optimizer):
    """Each weight's rate shrinks with the squared gradients that it has seen so far."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay, maximize, memory=1)
        self.lr_decay, self.eps = _within("lr_decay", lr_decay), _within("eps", eps)
        self.initial = _within("initial_accumulator_value", initial_accumulator_value)

    def rule(self, m: Any, w: Any, grad: Any, state: list[Any], lr: Any, t: Any) -> Update:
        squares = state[0] + grad * grad
        rate = lr / (1 + (t - 1) * self.lr_decay)
        return w - rate * grad / (m.sqrt(self.initial + squares) + self.eps), [squares]


class RMSProp(Optimizer):
    """Each weight's step is divided by a running average of its gradient's size."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay, maximize, memory=3)
        self.alpha, self.eps = _within("alpha", alpha, 1), _within("eps", eps)
        self.momentum, self.centered = _within("momentum", momentum), centered

    def rule(self, m: Any, w: Any, grad: Any, state: list[Any], lr: Any, t: Any) -> Update:
        square, mean, velocity = state
        spread = square = _average(square, grad * grad, self.alpha)
        if self.centered:
            mean = _average(mean, grad, self.alpha)
            spread = square - mean * mean
        direction = grad / (m.sqrt(spread) + self.eps)
        if self.momentum:
            direction = velocity = self.momentum * velocity + direction
        return w - lr * direction, [square, mean, velocity]


class Adam(Optimizer):
    """Momentum and RMSProp together, each corrected for having started at 0."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, weight_decay, maximize, memory=3)
        self.betas = _within("betas[0]", betas[0], 1), _within("betas[1]", betas[1], 1)
        self.eps, self.amsgrad = _within("eps", eps), amsgrad

    def rule(self, m: Any, w: Any, grad: Any, state: list[Any], lr: Any, t: Any) -> Update:
        (beta1, beta2), (mean, square, peak) = self.betas, state
        mean, square = _average(mean, grad, beta1), _average(square, grad * grad, beta2)
        if self.amsgrad:
            peak = m.max([peak, square])
        size = m.sqrt(peak if self.amsgrad else square) * (1 / m.sqrt(1 - m.pow(beta2, t)))
        return w - lr / (1 - m.pow(beta1, t)) * mean / (size + self.eps), [mean, square, peak]


class AdamW(Adam):
    """Adam, with weights that decay by themselves and not through the gradient."""

    def __init__(
        self,
        params: Iterable[Value],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    def decay(self, w: Any, grad: Any, lr: Any) -> tuple[Any, Any]:
        return w * (1 - lr * self.weight_decay), grad


Adagrad, RMSprop = AdaGrad, RMSProp  # as PyTorch spells them


def _average(old: Any, new: Any, keep: float) -> Any:
    return keep * old + (1 - keep) * new


def _within(name: str, x: float, below: float = math.inf) -> float:
    number = as_float(x, name)
    if not 0 <= number < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, not {x}")
    return number
