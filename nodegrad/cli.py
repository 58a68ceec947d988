"""The command line: the gradients of a typed expression, checked and drawn."""

from __future__ import annotations

import argparse
import io
import re
import sys
from collections.abc import Sequence

from nodegrad import __version__
from nodegrad.expression import ExpressionError, build, plain_spelling

_EXAMPLE = 'nodegrad "z = w*x + b; tanh(z)" w=-3 x=2 b=6.9 -o graph.svg'


def main(argv: Sequence[str] | None = None) -> int:
    """Returns 0 if the check passes, 1 if it fails, and 2 for bad input."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a notebook's or a StringIO takes any text
        sys.stdout.reconfigure(errors="backslashreplace")  # a Windows pipe has no θ
    parser = argparse.ArgumentParser(
        prog="nodegrad",
        description="Print each node's value, gradient and verdict, and draw the graph.",
        epilog=f"example: {_EXAMPLE}",
    )
    parser.add_argument("expression", help="statements joined by ; with ^ for powers")
    parser.add_argument("values", nargs="*", metavar="name=value")
    parser.add_argument("-o", "--output", help="a file ending in .svg, .png, .pdf, .dot or .html")
    parser.add_argument("--version", action="version", version=__version__)
    words = sys.argv[1:] if argv is None else argv
    # A leading space keeps argparse from reading "-x^2" as an option.
    words = [f" {w}" if re.match(r"-(?![oh]$|-[a-z]{2})", w) else w for w in words]
    arguments = parser.parse_intermixed_args(words)
    try:
        expression = arguments.expression.removeprefix(" ")
        return _run(expression, _variables(arguments.values), arguments.output)
    except (ValueError, OSError, RuntimeError) as error:
        print(f"nodegrad: {error}", file=sys.stderr)
        return 2


def _variables(words: Sequence[str]) -> dict[str, float]:
    """The values, with or without spaces around = and commas between them."""
    before, *pairs = re.split(
        r"([^\W\d]\w*) *=", plain_spelling(" ".join(words))[0].replace("\n", " ")
    )
    if before.strip():
        raise ExpressionError(
            f"{before.strip()!r} is not name=value; put the expression in quotes, as in {_EXAMPLE}"
        )
    variables: dict[str, float] = {}
    for name, text in zip(pairs[::2], pairs[1::2], strict=True):
        text = text.strip(" ,;")
        if name in variables:
            raise ExpressionError(f"{name} is given twice")
        if re.search(r"\d,\d", text):
            raise ExpressionError(f"{name}={text} is ambiguous: write 1.5 or 1500, with no comma")
        try:
            variables[name] = build(text, {}).data
        except ExpressionError:
            raise ExpressionError(f"{name}={text!r} is not a number") from None
    return variables


def _run(expression: str, variables: dict[str, float], output: str | None) -> int:
    remarks: list[str] = []
    root = build(expression, variables, remarks)
    root.backward()
    # Only now, so that a mistake in the input is reported without waiting for NumPy.
    from nodegrad.check import gradcheck
    from nodegrad.check.report import text_table
    from nodegrad.viz import draw

    report = gradcheck(root)
    if output is not None:
        draw(root if report else report, output)
    lines = [("node", "value", "grad", "verdict")]
    for row in report.rows:
        sides = f" (left {row.left:.4g}, right {row.right:.4g})" if row.verdict == "kink" else ""
        lines.append((row.name, f"{row.node.data:.6g}", f"{row.analytic:.6g}", row.verdict + sides))
    print(text_table(lines), report.headline, *report.remarks, sep="\n")
    for remark in remarks:
        print(f"nodegrad: {remark}", file=sys.stderr)
    if output is not None:
        print(f"Wrote {output}")
    return 0 if report else 1
