"""`no_grad` holds for the code inside its block, and for no other."""

import asyncio
import contextlib
import threading

import pytest

import nodegrad as ng
from nodegrad import Value
from nodegrad.engine.modes import active_modes


def records():
    return bool((Value(1.0) * 2)._prev)


@pytest.fixture(autouse=True)
def nothing_is_left_behind():
    yield
    assert records() and not active_modes


def test_results_are_fresh_leaves():
    x = Value(3)
    with ng.no_grad():
        frozen = ng.sum([(x * x).relu()])
    (x * x.detach() + frozen).backward()
    assert x.grad == 3 and not frozen._prev


def test_a_closure_made_under_it_is_never_called():
    x = Value(3.0)
    with ng.no_grad():
        out = Value(9.0, (x,), "square")
        out._backward = lambda: setattr(x, "grad", x.grad + 6 * out.grad)
    (out * x).backward()
    assert x.grad == 9


def test_other_threads_go_on_recording():
    found = []
    with ng.no_grad():
        thread = threading.Thread(target=lambda: found.append(records()))
        thread.start()
        thread.join()
    assert found == [True]


def evaluations():
    with ng.no_grad():
        yield records()
        yield records()


def test_a_generators_block_holds_only_while_it_runs():
    first, second = evaluations(), evaluations()
    assert [next(first), records(), next(second), next(first)] == [False, True, False, False]
    assert list(first) == [] and records() and list(second) == [False]
    abandoned = evaluations()
    assert ng.value_and_grad(lambda x: x * x + next(abandoned))(3.0) == (9, 6)


def test_other_tasks_go_on_recording():
    async def evaluate():
        with ng.no_grad():
            await asyncio.sleep(0)
            return await look()

    async def look():
        return records()

    async def main():
        return await asyncio.gather(evaluate(), look(), evaluate())

    assert asyncio.run(main()) == [False, True, False]


def test_blocks_that_overlap():
    first, second = ng.no_grad(), ng.no_grad()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert not records()
    second.__exit__(None, None, None)


def test_it_can_be_wrapped():
    @contextlib.contextmanager
    def evaluating():
        with ng.no_grad():
            yield

    def generator():
        with contextlib.ExitStack() as stack:
            stack.enter_context(evaluating())
            yield records()

    @contextlib.contextmanager
    def delegating():
        yield from evaluating.__wrapped__()

    for block in (evaluating, delegating):
        with block():
            assert not records()
    with pytest.raises(TypeError, match="inside a generator"):
        ng.no_grad()(generator)
    assert not ng.no_grad()(records)()
    running = generator()
    assert not next(running) and records()


def test_derivatives_record_under_it():
    with ng.no_grad():
        assert ng.value_and_grad(lambda x: x * x)(3.0) == (9, 6) and not records()
        assert ng.gradcheck(lambda x: x * x, 3.0)


@pytest.mark.parametrize(
    "use",
    [
        lambda f: f(Value(1.0)).backward(),
        lambda f: ng.grad(f(Value(1.0)), [Value(1.0)]),
        lambda f: ng.gradcheck(f(Value(1.0)), claimed={"x": 0}),
        lambda f: ng.gradcheck(f, 1.0),
        lambda f: ng.value_and_grad(f)(1.0),
        lambda f: ng.hessian(f, jit=True)(1.0),
    ],
)
@pytest.mark.parametrize("f", [lambda x: x * x, lambda x: Value(2.0, (x,), "mine")])
def test_a_result_made_under_it_is_refused_as_a_root(use, f):
    with pytest.raises(ValueError, match="under no_grad"):
        use(ng.no_grad()(f))
