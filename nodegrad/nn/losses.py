"""The loss of one sample, as a function of the model's output and the target.

While `fit` compiles, a target is a stand-in and not a number. So where a loss chooses by the
target it uses `where`, and it checks only targets that are numbers: `fit` has checked the rest.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from nodegrad.engine import functions
from nodegrad.engine.functions import NODES
from nodegrad.engine.numbers import as_array, as_flat_list, as_list, is_number


def mse(output: Any, target: Any) -> Any:
    """The squared error, averaged over the outputs."""
    return _mean([(out - y) ** 2 for out, y in _pairs(output, target, mse)])


def binary_cross_entropy(output: Any, target: Any) -> Any:
    """−y·log(p) − (1 − y)·log(1 − p), summed over outputs p that are probabilities."""
    terms = []
    for p, y in _pairs(output, target, binary_cross_entropy):
        try:
            NODES.sqrt(p * (1 - p))  # a test of the range that compiled code makes too
            # A term with no weight is left out, since its logarithm may not exist.
            log_p = NODES.log(NODES.where(y > 0, p, 1.0))
            log_q = NODES.log1p(-NODES.where(y < 1, p, 0.0))
        except ValueError:
            raise ValueError(
                f"binary_cross_entropy has no value for the output {p:g} and the target {y:g}: it "
                'needs output_activation="sigmoid", and inputs that do not saturate it. Or leave '
                "the output linear and use binary_cross_entropy_with_logits"
            ) from None
        terms.append(_weighted([-y, y - 1], [log_p, log_q]))
    return _sum(terms)


def binary_cross_entropy_with_logits(output: Any, target: Any) -> Any:
    """The same for outputs z before the sigmoid, which stays exact however sure the model is."""
    pairs = _pairs(output, target, binary_cross_entropy_with_logits)
    softplus = NODES.softplus
    return _sum([_weighted([y, 1 - y], [softplus(-z), softplus(z)]) for z, y in pairs])


def cross_entropy(output: Any, target: Any) -> Any:
    """−log softmax(output)[target], for logits and the index of a class."""
    logits, (index, *others) = _vector(output), _vector(target)
    if others:
        raise ValueError("cross_entropy takes a class index: for one-hot y, pass y.argmax(axis=1)")
    if len(logits) < 2:
        raise ValueError(
            "cross_entropy needs an output for each class, and the model has one: for two classes "
            "from one output, use binary_cross_entropy_with_logits"
        )
    if is_number(index):
        _check(cross_entropy, index, len(logits))
    else:  # `take` would count a negative one from the end
        index = NODES.where(index < 0, len(logits), index)
    return functions.logsumexp(logits) - functions.take(logits, index)


def hinge(output: Any, target: Any) -> Any:
    """max(0, 1 − y·output) for labels y of −1 and 1, averaged over the outputs."""
    return _mean([NODES.relu(1 - y * out) for out, y in _pairs(output, target, hinge)])


class Targets(NamedTuple):
    """What a loss accepts. The test takes a number or an array, and the number of outputs."""

    test: Callable[[Any, int], Any]
    wording: str


_PROBABILITIES = Targets(lambda y, n: (y >= 0) & (y <= 1), "targets from 0 to 1")
TARGETS: dict[Callable[[Any, Any], Any], Targets] = {
    mse: Targets(lambda y, n: y == y, "numbers"),
    binary_cross_entropy: _PROBABILITIES,
    binary_cross_entropy_with_logits: _PROBABILITIES,
    cross_entropy: Targets(lambda y, n: (y >= 0) & (y < n) & (y % 1 == 0), "classes from 0 to {}"),
    hinge: Targets(lambda y, n: abs(y) == 1, "labels of -1 and 1 (from 0 and 1, use 2 * y - 1)"),
}
BY_NAME = {loss.__name__: loss for loss in TARGETS}


def complaint(loss: Callable[[Any, Any], Any], target: float, outputs: int) -> str:
    return f"{loss.__name__} needs {TARGETS[loss].wording.format(outputs - 1)}, not {target:g}"


def _check(loss: Callable[[Any, Any], Any], target: Any, outputs: int) -> None:
    if is_number(target) and not TARGETS[loss].test(target, outputs):
        raise ValueError(complaint(loss, target, outputs))


def _pairs(output: Any, target: Any, loss: Callable[[Any, Any], Any]) -> list[tuple[Any, Any]]:
    if len(shape := getattr(output, "shape", ())) > 1 and shape == getattr(target, "shape", ()):
        output, target = as_flat_list(as_array(output)), as_flat_list(as_array(target))
    outputs, targets = _vector(output), _vector(target)
    if len(outputs) != len(targets):
        raise ValueError(
            f"{loss.__name__} needs a target for each output, but got {len(targets)} for "
            f"{len(outputs)}; for a class index, use cross_entropy"
        )
    for y in targets:
        _check(loss, y, len(outputs))
    return list(zip(outputs, targets, strict=True))


def _vector(x: Any) -> list[Any]:
    """A column counts as a row does."""
    if len(shape := getattr(x, "shape", ())) < 2:
        return as_list(x)
    if math.prod(shape) not in shape:
        raise ValueError(f"a loss takes one sample's row of numbers, not the shape {shape}")
    return as_flat_list(as_array(x))


def _weighted(weights: list[Any], terms: list[Any]) -> Any:
    """A weighted sum without the terms that are plainly 0, which would clutter a picture."""
    kept = [(w, x) for w, x in zip(weights, terms, strict=True) if not (is_number(w) and w == 0)]
    return kept[0][0] * kept[0][1] if len(kept) == 1 else functions.dot(weights, terms)


def _sum(terms: list[Any]) -> Any:
    return terms[0] if len(terms) == 1 else functions.sum(terms)


def _mean(terms: list[Any]) -> Any:
    return terms[0] if len(terms) == 1 else functions.mean(terms)
