"""What to tell the author of a class about a failed trial, or about a limit that is no fault."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from nodegrad.check.causes import matches
from nodegrad.check.engines.cases import NAMES, missing_operators, on_floats
from nodegrad.check.engines.trials import Trial, is_close
from nodegrad.support.origins import quoted


def symptom(trial: Trial) -> tuple[str, float, float, str]:
    """What is wrong, the number found, the number expected, and all that in words."""
    if trial.has_wrong_value:
        words = f"has the value {trial.value:.6g}, but on floats it is {trial.expected:.6g}"
        return "the value", trial.value, trial.expected, words
    if trial.error:
        return "the result", math.nan, math.nan, f"raises {trial.error!r}"
    k = trial.wrong[0]
    grad, slope = trial.grads[k], trial.slopes[k]
    words = f"gives {NAMES[k]} the gradient {grad:.6g}, but nudging it gives {slope:.6g}"
    return NAMES[k], grad, slope, words


def value_cause(trial: Trial) -> str:
    words = trial.text.split()
    swapped = on_floats(" ".join(words[::-1]), trial.point) if len(words) == 3 else None
    if swapped is not None and is_close(trial.value, swapped):
        return "its operands are swapped"
    return "the forward formula is wrong"


def gradient_cause(trial: Trial, others: list[Trial]) -> str:
    """A pattern is named only if it holds at the other points too."""
    k, alike = trial.wrong[0], [t for t in others if t.text == trial.text and t.slopes]
    ratio = trial.grads[k] / (trial.slopes[k] or math.inf)
    if not any(t.grads[k] for t in alike):
        return "no gradient reaches it"
    if len(trial.wrong) == 2 and all(map(is_close, trial.grads, trial.slopes[::-1])):
        return "the two inputs' slopes are swapped"
    if not ratio or not all(matches(t.grads[k], ratio * t.slopes[k], 0) for t in alike):
        return "the local derivative is wrong"
    return (
        "the sign is flipped"
        if is_close(ratio, -1)
        else f"it is {ratio:.4g} times what it should be"
    )


def refusal(kind: type, trial: Trial, takes_numbers: bool) -> str:
    """Why an expression that cannot be built is no fault, or nothing if it is one."""
    if trial.text == "a ** b":
        return "A node as an exponent raises an error, as in micrograd."
    if "3" in trial.text.replace("** 3", "") and not takes_numbers:
        return "A plain number in an expression raises an error."
    lacks = re.search("(unsupported|bad) operand.*" + re.escape(kind.__name__), str(trial.error))
    if lacks and missing_operators(kind) and ".data" not in _line(trial):
        return f"`{trial.text}` needs an operator that it lacks."
    return ""


def _line(trial: Trial) -> str:
    return quoted(trial.error_places[0]) if trial.error_places else ""


def limits(kind: type) -> Iterator[str]:
    x = kind(1.0)
    y = (x * x) * x
    try:
        y.backward()
        y.backward()
        if x.grad not in (3, 6):
            yield "A second backward() counts inner gradients again, as in micrograd."
    except Exception as error:
        yield f"A second backward() raises {error!r}."
    try:
        sum([x] * 3000, kind(0.0)).backward()
    except RecursionError:
        yield "A chain of 3,000 nodes overflows Python's stack, as in micrograd."
