"""NumPy code on nodes agrees with JAX, eagerly and compiled."""

import functools

import numpy as np
import pytest
import scipy.special
from idioms import BRANCHING, DATA, LEFT, POINTS, STRAIGHT

import nodegrad as ng


def put(array, index, value):
    array = array.copy()
    array[index] = value
    return array


OURS = {"np": np, "sp": scipy.special, "softmax": ng.softmax, "logsumexp": ng.logsumexp, "put": put}


def function(idiom, names):
    return eval(f"lambda x: {idiom}", DATA | names)


@functools.cache
def by_jax(idiom):
    jax = pytest.importorskip("jax")
    jax.config.update("jax_enable_x64", True)
    special = pytest.importorskip("jax.scipy.special")
    names = {"np": jax.numpy, "sp": special, "put": lambda a, index, x: a.at[index].set(x)}
    names |= {"softmax": jax.nn.softmax, "logsumexp": special.logsumexp}
    names |= {"X": jax.numpy.array(DATA["X"])}
    derivative = jax.value_and_grad(function(idiom, names))
    derivative = jax.jit(derivative) if idiom in STRAIGHT else derivative
    return [np.append(*derivative(jax.numpy.array(point))) for point in POINTS]


@pytest.mark.parametrize("idiom", (STRAIGHT.strip() + BRANCHING).splitlines())
def test_an_idiom_agrees_with_jax(idiom):
    for jit in (False, True):
        derivative = ng.value_and_grad(function(idiom, OURS), jit=jit)
        for point, expected in zip(POINTS, by_jax(idiom), strict=True):
            assert np.append(*derivative(point)) == pytest.approx(expected, rel=1e-10, abs=1e-12)
        for version in derivative.compiled.versions.values() if jit and idiom in STRAIGHT else ():
            assert len(version.all) == 1 and not version.all[0].trace.outcomes


@pytest.mark.parametrize("idiom", (STRAIGHT.strip() + BRANCHING).splitlines())
def test_an_idiom_gives_the_same_on_ones_own_array(idiom):
    x = ng.array(POINTS[0])
    result = function(idiom, OURS)(x)
    result.backward()
    assert [result.data, *x.grad] == pytest.approx(by_jax(idiom)[0], rel=1e-10, abs=1e-12)


@pytest.mark.parametrize("idiom", LEFT.strip().splitlines())
def test_what_is_left_is_refused_by_name(idiom):
    with pytest.raises(TypeError, match=r"^(fft.fft|linalg.\w+|multiply|i0) cannot run on nodes"):
        ng.value_and_grad(function(idiom, OURS))(POINTS[0])
