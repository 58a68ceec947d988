"""Two likelihoods written in NumPy, fitted with SciPy, with standard errors from the Hessian."""

import numpy as np
from common import OUT, save
from matplotlib import pyplot
from scipy.optimize import minimize
from scipy.special import gammaln

import nodegrad as ng


def negative_binomial(p, x, counts):
    """Minus the log-likelihood of counts whose log mean is a line in x."""
    mean, size = np.exp(p[0] + p[1] * x), np.exp(p[2])
    ways = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
    return -np.sum(ways - size * np.log1p(mean / size) - counts * np.log1p(size / mean))


def kernel(p, a, b):
    return np.exp(2 * p[0] - 0.5 * (a[:, None] - b) ** 2 / np.exp(2 * p[1]))


def gaussian_process(p, x, y):
    """Minus the log marginal likelihood, in the logs of the height, the length and the noise."""
    L = np.linalg.cholesky(kernel(p, x, x) + np.exp(2 * p[2]) * np.eye(len(x)))
    whitened = np.linalg.solve(L, y)
    return 0.5 * whitened @ whitened + np.sum(np.log(np.diag(L)))


def fit(cost, names, *data):
    best = minimize(ng.value_and_grad(cost), np.zeros(len(names)), data, jac=True).x
    errors = np.sqrt(np.diag(np.linalg.inv(ng.hessian(cost)(best, *data))))
    for name, estimate, error in zip(names, best, errors, strict=True):
        print(f"{name:12} {estimate:7.3f} ± {error:.3f}")
    return best, errors


def main(out=OUT):
    rng = np.random.default_rng(0)
    _, (left, right) = pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained")
    grid = np.linspace(-2, 2, 100)

    x = rng.uniform(-2, 2, 300)
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.8 * x)))
    line, line_errors = fit(negative_binomial, ["intercept", "slope", "log size"], x, counts)
    left.plot(x, counts, ".", grid, np.exp(line[0] + line[1] * grid))
    left.set(title="Negative binomial", xlabel="x", ylabel="count")

    x = rng.uniform(-2, 2, 20)
    y = np.sin(2 * x) + rng.normal(0, 0.2, 20)
    p, errors = fit(gaussian_process, ["log height", "log length", "log noise"], x, y)
    weights = np.linalg.solve(kernel(p, x, x) + np.exp(2 * p[2]) * np.eye(len(x)), y)
    right.plot(x, y, ".", grid, kernel(p, grid, x) @ weights)
    right.set(title="Gaussian process", xlabel="x", ylabel="y")
    save(left, out / "likelihoods.png")
    return (line, line_errors), (p, errors)


if __name__ == "__main__":
    main()
