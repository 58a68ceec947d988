"""`check_gradient`: a hand-written gradient of a plain function, with no graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from nodegrad.check.array_function import ArrayFunction
from nodegrad.check.array_verdicts import ArrayVerdicts
from nodegrad.check.causes import Fault, explain
from nodegrad.check.finite_differences import Array
from nodegrad.check.layout import Layout, copied, real
from nodegrad.check.lines.finding import find_lines
from nodegrad.check.precision import scatter
from nodegrad.check.report import Report, make_rows
from nodegrad.check.sampling import sampled

Function = Callable[[Any], Any]


def check_gradient(
    f: Callable[..., Any],
    grad_f: Any,
    x: Any,
    args: Any = (),
    rtol: float | None = None,
    sample: int | None = None,
) -> Report:
    """Compare `grad_f(x, *args)` with finite differences of `f`, and find the line at fault.

    x:       any nesting of lists, tuples and dicts of arrays, tensors and numbers
    grad_f:  a function that returns something shaped like `x`, or that result itself, or True if
             `f` returns (value, gradient). For an `f` with several outputs, it is the Jacobian.
    rtol:    how far off a gradient may be, as that of a solver's output is
    sample:  how many elements get a row of their own, or False for all
    """
    args = args if isinstance(args, tuple) else (args,)

    def bound(function: Callable[..., Any]) -> Function:
        return lambda x: function(x, *map(copied, args))

    if grad_f is True:
        both = bound(f)
        value, gradient = (lambda x: _pair(both(x))[0]), (lambda x: _pair(both(x))[1])
    else:
        value, gradient = bound(f), bound(grad_f) if callable(grad_f) else grad_f
    return check_arrays(value, gradient, Layout(x), rtol, sample, home_of(f))


def _pair(result: Any) -> Any:
    if not isinstance(result, (tuple, list)) or len(result) < 2:
        raise TypeError("with True in place of grad_f, f must return (value, gradient)")
    return result if len(result) == 2 else (result[0], result[1:])


def home_of(f: Any) -> str:
    """The package that a function is from, which counts as the user's even if it is installed."""
    return str(getattr(f, "__module__", "")).partition(".")[0].replace("torch", "")


def check_arrays(
    f: Function,
    gradient: Any,
    layout: Layout,
    rtol: float | None,
    sample: int | None,
    home: str,
    upstream: Array | None = None,
) -> Report:
    """`upstream` is the gradient that a layer's backward pass starts from."""
    if rtol is not None and not 0 <= rtol < 1:
        raise ValueError(f"rtol is a share of the gradient, from 0 to below 1, not {rtol!r}")
    elements = sampled(layout, sample)
    with np.errstate(all="ignore"):
        verdicts = _verdicts(ArrayFunction(f, layout, rtol or 0.0), gradient)
        verdicts.judge(elements)
        report = _report(verdicts)
        if report.culprits and callable(gradient) and verdicts.function.centre.size == 1:
            _add_lines(report, verdicts, gradient, upstream, home)
        verdicts.function.at(layout.point)  # f may store what it is given in a model
    return report


def _verdicts(function: ArrayFunction, gradient: Any) -> ArrayVerdicts:
    layout, x = function.layout, function.layout.point

    def gradient_at(point: Array) -> Array:
        return layout.pack_gradient(layout.call(gradient, point), function.shape)[0]

    given = layout.call(gradient, x) if callable(gradient) else gradient
    claims, precision = layout.pack_gradient(given, function.shape)
    if function.steady and not function.is_unmoved(x):
        raise ValueError(
            "the backward pass has changed what the forward pass computes, as an update of the "
            "weights does: move the update out of it, or set the learning rate to 0"
        )
    slack = 8 * precision * abs(claims)
    if callable(gradient) and precision.any():
        slack += np.where(precision, scatter(gradient_at, x, precision.max()), 0)
    slack = np.nan_to_num(slack, posinf=0)
    elsewhere = gradient_at if callable(gradient) else None
    return ArrayVerdicts(function, claims, precision, slack, elsewhere)


def _report(verdicts: ArrayVerdicts) -> Report:
    function, layout = verdicts.function, verdicts.function.layout
    lanes = np.flatnonzero(verdicts.is_measured)
    outputs, elements = np.divmod(lanes, len(layout.point))
    parts = [layout.parts[k] for k in layout.owners(elements)]
    indices = list(np.ndindex(function.shape if function.centre.size > 1 else ()))
    places = map(layout.place, parts, elements.tolist(), (indices[i] for i in outputs))
    found = verdicts.found.take(lanes)
    columns = verdicts.analytic[lanes], found.slope, found.bound, found.left, found.right
    rows = make_rows(list(places), *columns, verdicts.wrong[lanes], verdicts.kink[lanes])
    faults = []
    for k, (lane, row) in enumerate(zip(lanes.tolist(), rows, strict=True)):
        if row.verdict == "unresolved":
            row.note = verdicts.unresolved_because(lane)
        elif row.verdict == "wrong":
            name = row.name + ", just off its kink," * bool(verdicts.beside[lane])
            says = f"{name} is given the gradient {row.analytic:.8g}, but nudging it gives "
            says += f"{row.numeric:.8g}"
            numbers = (row.analytic, row.numeric, row.error_bound)
            faults.append(Fault(k, "gradient", parts[k].name, row.name, says, *numbers))
    remarks = explain(faults)
    for fault in faults:
        row = rows[fault.position]
        row.culprit, row.fault, row.note = True, fault.kind, fault.cause
    if faults and len(layout.parts) > 1:
        bad = [str(part.name) for part in layout.parts if verdicts.is_wrong(part)]
        good = [str(part.name) for part in layout.parts if not verdicts.is_wrong(part)]
        remarks.insert(0, f"Wrong in {', '.join(bad)}; right in {', '.join(good) or 'none'}.")
    report = Report(rows, remarks)
    if not verdicts.is_measured.all():
        report.footnotes.append(
            f"These rows are a seeded sample of {verdicts.is_measured.size:,}. The rest of each "
            "array was nudged at once, in random directions. sample=False gives each a row."
        )
    return report


def _add_lines(
    report: Report, verdicts: ArrayVerdicts, gradient: Function, upstream: Array | None, home: str
) -> None:
    function, layout = verdicts.function, verdicts.function.layout

    def cost() -> float:
        return float(function.at(layout.point)[0])

    def backward() -> list[Array]:
        found = layout.gradients(layout.call(gradient, layout.point))
        return [real(array, "the gradient") for array in found]

    if verdicts.beside[verdicts.wrong].all():  # the fault shows only at another point
        return
    inputs = [part.numbers for part in layout.parts]
    are_right = [not verdicts.is_wrong(part) for part in layout.parts]
    try:
        finding = find_lines(cost, backward, inputs, are_right, upstream, home)
    except Exception as error:  # the verdict stands, whatever the user's code does when traced
        report.footnotes.append(f"The line could not be looked for: {error!r}.")
        return
    if finding:
        report.finding, report.locations = finding, finding.locations
        place = 1 if len(layout.parts) > 1 else 0
        report.remarks[place:place] = finding.remarks
