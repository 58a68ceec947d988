"""What to write in place of a function that cannot run on nodes."""

from __future__ import annotations

import re

_ADVICE = {
    r"fft\.": "multiply by the matrices of cosines and of sines, or use np.convolve",
    r"linalg\.(eig|svd|cond|matrix_rank)": "solve, inv, det, slogdet and cholesky can, and so can "
    "a power iteration written with @",
    r"linalg\.(lstsq|pinv|qr)|polyfit": "write np.linalg.solve(A.T @ A, A.T @ b)",
    r"angle|sort_complex": "keep the real and imaginary parts in two arrays",
}
_IN_GENERAL = "write its formula with the functions that can, or use nodegrad.define_op"


def refusal(name: str, cause: Exception) -> TypeError:
    advice = next((x for key, x in _ADVICE.items() if re.match(key, name)), _IN_GENERAL)
    return TypeError(
        f"{name} cannot run on nodes as it was called: {advice}. Where no gradient should flow, "
        f"pass an array's .values or a node's .data. ({cause})"
    )
