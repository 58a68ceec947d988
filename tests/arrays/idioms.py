"""NumPy as people write it, from textbook losses and likelihoods.

Each is an expression in a vector x of six numbers. It runs with NumPy and SciPy on nodes, and with
JAX's versions of `np` and `sp`. `put(a, index, value)` stands for assigning to a copy.
"""

import numpy

rng = numpy.random.default_rng(0)
DATA = {
    "X": rng.normal(size=(5, 6)),
    "A": rng.normal(size=(3, 3)),
    "t": rng.normal(size=5),
    "y": numpy.array([1.0, 0, 1, 1, 0]),
    "counts": numpy.array([0, 3, 1, 7, 2]),
    "labels": numpy.array([2, 0]),
    "grid": numpy.linspace(-1.5, 1.5, 6),
}
# Every element changes its sign from one to the other, and their order changes too.
POINTS = numpy.array([[0.3, -1.2, 0.8, 1.7, -0.45, -0.1], [-0.6, 0.25, -1.9, -0.35, 1.3, 0.7]])

STRAIGHT = """
np.mean((X @ x - t) ** 2)
np.sqrt(np.mean(np.square(X.dot(x) - t)))
np.abs(X @ x - t).mean() + 0.1 * np.linalg.norm(x, 1)
np.sum(np.where(np.abs(x) < 1, 0.5 * x**2, np.abs(x) - 0.5))
np.sum(np.log(np.cosh(X @ x - t)))
np.mean(np.maximum(0.9 * (t - X @ x), -0.1 * (t - X @ x)))
np.mean(np.maximum(0, 1 - (2 * y - 1) * (X @ x)))
np.sum(np.tanh(np.maximum(0, x)))
np.sum(np.log(np.clip(x, 1e-9, 1)))
np.sum(np.log(x.clip(min=0.2)))
np.sum(np.minimum(x, 0.5) * np.fmax(x, -0.5) + np.fmin(x, x[::-1]))
np.sum(np.log1p(np.exp(-(2 * y - 1) * (X @ x))))
np.sum(np.logaddexp(0, X @ x) - y * (X @ x))
-np.sum(y * np.log(sp.expit(X @ x)) + (1 - y) * np.log(1 - sp.expit(X @ x)))
-np.sum(sp.xlogy(y, sp.expit(X @ x)) + sp.xlog1py(1 - y, -sp.expit(X @ x)))
np.sum(sp.logit(0.5 + x / 5))
-np.sum(np.log(sp.ndtr((2 * y - 1) * (X @ x))))
np.sum(sp.erf(x) * sp.erfc(x / 2))
np.sum(np.exp(X @ x) - counts * (X @ x) + sp.gammaln(counts + 1))
np.sum(sp.gammaln(counts + np.exp(x[0])) - sp.gammaln(np.exp(x[0])) + counts * np.log(sp.expit(x[1])))
np.sum((np.exp(x[0]) - 1) * np.log(counts + 1) - sp.gammaln(np.exp(x[0])) + np.exp(x[0]) * x[1])
np.sum(sp.betaln(np.exp(x[:3]), np.exp(x[3:])))
np.sum((np.exp(x) - 1) * (sp.digamma(np.exp(x)) - sp.digamma(np.exp(x).sum())))
np.sum(sp.gamma(x))
np.sum(0.5 * np.log(2 * np.pi) + x[1] + 0.5 * ((t - x[0]) / np.exp(x[1])) ** 2)
np.sum(np.log1p((t - x[0]) ** 2 / np.exp(x[1]))) * (np.exp(x[1]) + 1) / 2
np.sum((counts + 1.0) ** np.exp(x[0]) * np.power(2.0, x[1]))
np.sum(np.logaddexp(x[0] - (t - x[1]) ** 2, x[2] - (t - x[3]) ** 2))
np.sum(np.logaddexp2(x, 1.0))
np.sum(np.log10(1 + x**2) + np.log2(2 + x) + np.exp2(x))
np.sum(np.cbrt(x) + np.reciprocal(x) + np.expm1(x))
np.sum(np.arcsinh(x) + np.arccosh(2 + x**2) + np.arctanh(x / 2))
np.sum(np.arctan2(x[:3], x[3:]) + np.hypot(x[:3], 1.0) + np.arctan2(1.0, x[3:]))
np.sum(np.sin(np.deg2rad(30 * x)) + np.rad2deg(np.arcsin(x / 2)))
np.sum(np.sign(x) * np.maximum(np.abs(x) - 0.5, 0))
np.sum((x - np.floor(x)) ** 2 + x * np.ceil(x) + x * np.round(x) + x * np.trunc(x))
np.sum(x * np.round(x + 0.013, 1) + x * np.rint(x) + x * x.round())
np.sum(((x + np.pi) % (2 * np.pi / 3) - np.pi) ** 2 + x * (x // 0.47) + np.mod(5.0, x + 3.013))
np.sum(np.fmod(x, 0.47) ** 2 + np.copysign(x[::-1], x) + np.fabs(x))
np.sum(np.heaviside(x, 0.5) * x**2)
np.sum((x > 0) * x + (x <= 0) * 0.01 * x)
np.sum((x > 0).astype(float) * x**2)
np.sum(np.where(x > 0, x, np.exp(x) - 1))
np.sum(np.where((x > -0.5) & (x < 1), x**2, 0) + np.where((x < -1) | ~(x < 1), x, 1.0))
np.sum(np.where(np.logical_and(x > 0, x < 1), x, 0) + np.logical_or(x < -1, x > 1) * x)
np.sum(np.where(np.logical_not(x > 0), x**3, x))
np.sum(np.select([x < -1, x < 0.5], [x**2, np.sin(x)], 2.0))
np.sum(np.where(np.isfinite(x) & ~np.isnan(x) & ~np.isinf(x), x**2, 0))
np.where(x[0] > 0, np.exp(x[1]), 0.0) + np.maximum(x[2], 0) + np.clip(x[3], -1, 1)
np.sum(np.nan_to_num(x) ** 2)
np.sum(x**2) * np.any(x > 1.5) + np.sum(x) * np.all(x > -1.5) + np.sum(x > 0) * x[0]
np.sum((x == x.max()) * x**2)
np.max(x) - np.min(x) + np.ptp(x)
np.log(np.sum(np.exp(x - x.max()))) + x.max()
np.prod(x) + np.sum(np.prod(x.reshape(2, 3), axis=0) ** 2)
np.sum(np.cumsum(x) ** 2) + np.sum(np.cumprod(x))
np.sum(np.maximum.accumulate(x) - x)
np.var(x) + x.std(ddof=1) + np.sum(x.reshape(2, 3).var(axis=1) ** 2)
np.sum(grid * (x - x.mean()) / np.sqrt(x.var() + 1e-5))
np.sum(np.tanh((X * x - np.mean(X * x, axis=0, keepdims=True)) / np.std(X * x + 1, 1, keepdims=True)))
np.sum(np.max((X * x).reshape(5, 3, 2), axis=(0, 2)) ** 2)
np.sum(x**2, where=grid > 0) + np.max(x, initial=1.5)
np.average(x**2, weights=np.arange(1, 7)) + np.average(grid, weights=np.exp(x))
np.linalg.norm(x) + np.linalg.norm(x, np.inf) + np.linalg.norm(x, 3)
np.sum(np.linalg.norm(x.reshape(2, 3) - A[:2], axis=1)) + np.linalg.norm(x.reshape(2, 3), "fro")
np.linalg.norm(x.reshape(2, 3), 1) + np.linalg.norm(x.reshape(2, 3), np.inf)
np.dot(x, grid) / (np.linalg.norm(x) * np.linalg.norm(grid))
-np.mean(np.log(softmax(x.reshape(2, 3) @ A, axis=1)[np.arange(2), labels]))
np.sum(logsumexp(X * x, axis=1, keepdims=True) ** 2)
-np.sum(softmax(x) * np.log(softmax(x)))
np.sum(np.tanh(np.maximum(X[:, :2] @ x.reshape(2, 3), 0) @ A[0]))
np.sum(softmax(x.reshape(2, 3) @ A @ x.reshape(2, 3).T / np.sqrt(3), axis=-1) @ x.reshape(2, 3) ** 2)
x[:3] @ A @ x[3:] + np.inner(x, x) + np.vdot(x, grid) + x.dot(x[::-1])
np.sum(np.outer(x, x[::-1]) ** 2) + np.trace(np.outer(x, x))
np.sum(np.matmul((X * x).reshape(5, 2, 3), x.reshape(3, 2)) ** 2)
np.sum(np.tensordot((X * x).reshape(5, 2, 3), x.reshape(3, 2), axes=([1, 2], [1, 0])) ** 2)
np.einsum("i,ij,j->", x[:3], A, x[3:]) + np.sum(np.einsum("ij,ij->i", X * x, X) ** 2)
np.einsum("ii", np.outer(x, x)) + np.sum(np.einsum("...i,...i", x.reshape(2, 3), A[0]) ** 2)
np.sum(np.einsum("ij,k->kj", X * x, x) ** 2)
np.sum(np.cross(x[:3], x[3:]) ** 2) + np.sum(np.kron(x[:2], x[2:]) ** 3)
np.sum(np.abs(np.diff(x))) + np.sum(np.diff(x, 2) ** 2)
np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)
np.sum(np.polyval(x, t) ** 2) + np.polyval(grid, x[0])
np.sum(np.convolve(x, grid[:3], "valid") ** 2)
np.trapezoid(x**2, grid)
np.sum(np.exp(np.concatenate([x, np.zeros(1)])) + np.log(np.append(x**2, 1.0)))
np.sum(np.tanh(np.pad(x, 1)) * np.arange(8))
np.sum(np.stack([x, x**2]).mean(axis=0) * np.roll(x, 1) * np.tile(x[:2], 3) * np.flip(x))
np.sum(np.sin(np.vstack([x, np.ones_like(x)]).T @ np.hstack([x[0], x[1]])))
np.sum(np.sin(np.diag(x[:3]) + np.triu(A * x[3]) + np.eye(3)))
np.sum(np.exp(-((x[:, None] - x[None, :]) ** 2)))
np.sum(np.sqrt(put(x**2, 0, 4.0)) * put(np.zeros_like(x), 2, x[1]))
np.sum(np.linspace(x[0], x[1], 4) ** 2)
np.sum(np.sinc(x))
np.sort(x) @ grid + np.sum(np.sort((X * x), axis=0)[-2:])
np.median(np.abs(x - np.median(x))) + np.sum(np.median(X * x, axis=0) ** 2)
np.sum(np.interp(x, grid, grid**3)) + np.sum(np.interp(t, grid, x) ** 2)
np.percentile(x, 30) + np.sum(np.quantile(X * x, 0.9, axis=1))
np.interp(0.2, np.cumsum(np.exp(x)) - 2, grid)
np.sum(np.linalg.solve(A + np.diag(x[:3]), x[3:]) ** 2)
np.sum(np.linalg.solve(A, x.reshape(3, 2)) ** 2)
np.trace(np.linalg.inv(A * x[:3] + np.outer(x[3:], x[:3])))
np.linalg.det(A + np.outer(x[:3], x[3:])) + np.linalg.det(x[:4].reshape(2, 2))
np.linalg.slogdet(A + np.diag(x[:3]))[1] * np.linalg.slogdet(A + np.diag(x[:3]))[0]
np.sum(np.log(np.diag(np.linalg.cholesky(np.exp(-((x[:, None] - x) ** 2)) + 0.1 * np.eye(6)))))
np.sum(np.linalg.det((X * x)[:4].reshape(6, 2, 2)))
np.sum(np.linalg.matrix_power(x[:4].reshape(2, 2), 3))
np.sum(np.cov((X * x).T[:2]))
np.sum(np.take_along_axis(x.reshape(2, 3), labels[:, None], axis=1) ** 2)
np.nansum(x**2)
"""

# These choose in Python, or give a result whose shape depends on the numbers.
BRANCHING = """
np.sum(x[x > 0] ** 2)
x[np.argmax(x)] ** 2 + x[x.argmin()]
np.sum(x[np.argsort(x)[:2]] ** 2)
x[0] ** 2 if x[0] > 0 else np.sin(x[1])
max(x) * min(x) + sorted(x)[2]
np.count_nonzero(x > 0.5) * x[0]
np.sum(x[np.nonzero(x < 0)] ** 3) + np.sum(x[np.where(x > 1)])
np.nanmean(x**2)
np.sum(x**2) * (not np.allclose(x, 0))
x[np.searchsorted(grid, x[0])] ** 2
"""

# These must be refused.
LEFT = """
np.sum(np.abs(np.fft.fft(x)))
np.linalg.eigvalsh(np.outer(x, x))[-1]
np.sum(np.linalg.svd(x.reshape(2, 3))[1])
np.abs(np.sum(x * 1j))
np.sum(sp.i0(x))
np.sum(np.linalg.lstsq(X[:, :2] * x[0], t)[0])
"""
