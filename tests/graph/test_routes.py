"""One table of awkward graphs, through every route to a gradient."""

import math
from math import inf

import pytest
from pytest import approx

import nodegrad as ng
from nodegrad import Value, nn
from nodegrad.engine.apply import apply
from nodegrad.engine.op import Op
from nodegrad.viz.scene import Scene, View
from nodegrad.viz.steps.story import Story

NAN = "refused, since it would be NaN"


def closure(rule, forward=lambda x: x):
    """An op in micrograd's style. `rule` gives the input's new gradient."""

    def op(x):
        out = Value(forward(x.data), (x,), "mine")
        out._backward = lambda: setattr(x, "grad", rule(x.grad, out.grad, x.data))
        return out

    return op


clamp = closure(lambda had, grad, x: had + max(-1.0, min(1.0, grad)))
clamp_total = closure(lambda had, grad, x: min(had + grad, 2.0))
push = closure(lambda had, grad, x: had + grad + 0.25)
root = closure(lambda had, grad, x: had + grad * 0.5 / math.sqrt(x), math.sqrt)
steep = closure(lambda had, grad, x: had + grad * inf)
square = closure(lambda had, grad, x: had + grad * 2 * x, lambda x: x * x)
users_root = ng.define_op("users root", lambda x: x**0.5, lambda x: 0.5 / x**0.5)
lesser = Op(
    "lesser",
    lambda m, a, b: m.where(a < b, a, b),
    lambda m, a, b: m.where(a < b, 1.0, 0.0),
    lambda m, a, b: m.where(a < b, 0.0, 1.0),
    flat=True,
)


def shared(x, z):
    h = x * z
    return h * h + 3 * h + x


PLAIN = {
    "shared nodes": (shared, (2, 3), [46, 30]),
    "one node on both sides": (lambda x, z: x / x + z * z - (x - x), (2, 3), [0, 6]),
    "an unused input": (lambda x, z: 3 * x, (2, 3), [3, 0]),
    "a pole": (lambda x, z: x.sqrt() + z, (0, 1), [inf, 1]),
    "a pole from below": (lambda x, z: x.arccos() * z, (1, 2), [-inf, 0]),
    "a pole at -0.0": (lambda x, z: (-x).sqrt() + z, (0, 1), [-inf, 1]),
    "a pole in a user's op": (lambda x, z: users_root(x) + z, (0, 1), [inf, 1]),
    "flat under a pole": (lambda x, z: x.relu().sqrt() + z, (-1, 1), [0, 1]),
    "flat over a pole": (lambda x, z: (x.sqrt() - 1).relu() + z, (0, 1), [0, 1]),
    "flat far over a pole": (lambda x, z: ((z * x.sqrt()).exp() - 5).relu(), (0, 2), [0, 0]),
    "flat over a wide pole": (lambda x, z: ng.sum([x.sqrt(), z]).clip(5, 6), (0, 1), [0, 0]),
    "clip under a pole": (lambda x, z: x.clip(0, z).sqrt(), (-1, 1), [0, 0]),
    "maximum under a pole": (lambda x, z: ng.maximum(x, z).sqrt(), (-1, 0), [0, inf]),
    "minimum over a pole": (lambda x, z: ng.minimum(x.sqrt(), z), (0, -1), [0, 1]),
    "where beside a pole": (lambda x, z: ng.where(x > 0, x.sqrt(), z * x), (0, 2), [2, 0]),
    "flat and live paths": (lambda x, z: x.relu().sqrt() + z * x, (-1, 3), [3, -1]),
    "a flat op of two inputs": (lambda x, z: apply(lesser, [x.sqrt(), z]), (0, -1), [0, 1]),
    "a tie": (lambda x, z: ng.maximum(x, z, 2) * 3, (2, 2), [1, 1]),
    "a tie with itself": (lambda x, z: ng.minimum(x, x, z), (1, 2), [1, 0]),
    "kinks": (
        lambda x, z: abs(x) + x.relu() + x.leaky_relu(0.25) + z.clip(0, 1),
        (0, 1),
        [0.25, 0],
    ),
    "zero to a power": (lambda x, z: x**z + x**0, (0, 2), [0, 0]),
    "zero times a pole": (lambda x, z: x.sqrt() ** 2 + z, (0, 1), NAN),
    "a level point over a pole": (lambda x, z: x.sqrt().cos() + z, (0, 1), NAN),
    "a zero factor over a pole": (lambda x, z: x.sqrt() * z, (0, 0), NAN),
    "a zero weight over a pole": (lambda x, z: ng.dot([x.sqrt(), z], [0, 1]), (0, 1), NAN),
    "a cancelled gradient over a pole": (lambda x, z: (lambda r: r - r)(x.sqrt()), (0, 1), NAN),
    "a pole times zero": (lambda x, z: (x * x).sqrt() + z, (0, 1), NAN),
    "two poles that cancel": (lambda x, z: x.sqrt() - x.sqrt() + z, (0, 1), NAN),
    "a negative base": (lambda x, z: x**z, (-2.5, 2), NAN),
}
CLOSURES = {
    "a clamp": (lambda x, z: clamp(x) * 10 + (z.sqrt() - 5).relu(), (1, 1), [1, 0]),
    "a clamp beside a pole": (lambda x, z: clamp(x) * 10 + (z.sqrt() - 5).relu(), (1, 0), [1, 0]),
    "a clamp under a pole": (lambda x, z: clamp(x).sqrt() + z, (0, 1), [1, 1]),
    "a clamp on the total": (lambda x, z: clamp_total(x) * 1.5 + x * z, (1, 1.5), [2, 1]),
    "a closure that nothing reaches": (lambda x, z: (push(x) - 5).relu() + z, (1, 1), [0.25, 1]),
    "a closure between flat and pole": (lambda x, z: square(x.sqrt()).relu() + z, (0, 1), [0, 1]),
    "a closure over a pole": (lambda x, z: square(x.sqrt()) + z, (0, 1), NAN),
}
# Called by hand, a closure is the user's own function, and runs as it would in micrograd.
GUARDED_CLOSURES = {
    "flat over a closure's pole": (lambda x, z: (root(x) - 1).relu() + z, (0, 1), [0, 1]),
    "flat over a closure's inf": (lambda x, z: (steep(x) - 1).relu() + z, (0, 1), [0, 1]),
    "a closure over a pole": CLOSURES.pop("a closure over a pole"),
}


def built(f, point):
    leaves = [Value(x) for x in point]
    return f(*leaves), leaves


def backward(f, point):
    y, leaves = built(f, point)
    y.backward()
    return [x.grad for x in leaves]


def by_hand(f, point):
    y, leaves = built(f, point)
    for node in ng.nodes(y):
        node.grad = 0
    y.grad = 1.0
    for node in reversed(ng.nodes(y)):
        node._backward()
    return [x.grad for x in leaves]


def grad(f, point):
    return ng.grad(*built(f, point))


def create_graph(f, point):
    return [g.data for g in ng.grad(*built(f, point), create_graph=True)]


def nested(f, point):
    return [g.data for g in ng.jacobian(lambda x: f(*x))([Value(x) for x in point])]


def value_and_grad(f, point):
    return ng.value_and_grad(lambda x: f(*x))(point)[1]


def jacobian_forward(f, point):
    return ng.jacobian(lambda x: [f(*x), x[0], x[1]])(point)[0]


def jacobian_backward(f, point):
    return ng.jacobian(lambda x: [f(*x[:2]), x[2]])([*point, 1.0])[0, :2]


def compiled(f, point):
    return ng.value_and_grad(lambda x: f(*x), jit=True)(point)[1]


def compiled_batch(f, point):
    return ng.jacobian(lambda x: [f(*x), x[0], x[1]], jit=True)([point] * 9)[8, 0]


def page(f, point):
    y, leaves = built(f, point)
    story = Story(Scene([y], None, View()), may_be_live=True)
    if "no value" in story.steps[-1].lines[0].render([]):
        raise ValueError("the page says that a gradient would be NaN")
    shown = dict(zip(story.tape.nodes, story.final, strict=True))
    return [shown.get(x, 0) for x in leaves]


ON_FLOATS = [backward, grad, value_and_grad, jacobian_forward, jacobian_backward, page]
CASES = [
    pytest.param(route, *case, id=f"{name}, {route.__name__}")
    for table, routes in [
        (PLAIN, [*ON_FLOATS, by_hand, create_graph, nested, compiled, compiled_batch]),
        (CLOSURES, [*ON_FLOATS, by_hand]),
        (GUARDED_CLOSURES, ON_FLOATS),
    ]
    for name, case in table.items()
    for route in routes
]


@pytest.mark.parametrize(("route", "f", "point", "expected"), CASES)
def test_every_route_agrees(route, f, point, expected):
    if expected is NAN:
        with pytest.raises(ValueError, match="would be NaN"):
            route(f, point)
    else:
        assert list(route(f, point)) == approx(expected, rel=1e-14, abs=0)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("name", [k for k, case in PLAIN.items() if case[2] is not NAN])
def test_a_step_of_fit_agrees(name, jit):
    f, point, expected = PLAIN[name]

    class Model(nn.Module):
        def __init__(self):
            self.weights = [Value(x) for x in point]

        def __call__(self, x):
            return f(*self.weights) + x[0]

    model = Model()
    options = {"optimizer": nn.SGD(model.weights, lr=1.0), "epochs": 1, "jit": jit}
    if inf in map(abs, expected):
        with pytest.raises(nn.Diverged):
            nn.fit(model, [0.0], [0.0], lambda out, y: out, **options)
    else:
        nn.fit(model, [0.0], [0.0], lambda out, y: out, **options)
        assert [x - w.data for x, w in zip(point, model.weights, strict=True)] == approx(expected)


@pytest.mark.parametrize("route", [backward, grad, value_and_grad, page])
def test_a_leaf_may_mask_its_own_gradient(route):
    def f(x, z):
        x._backward = lambda: setattr(x, "grad", 0.5 * x.grad)
        return x * z

    assert list(route(f, (2, 3))) == [1.5, 2]


@pytest.mark.parametrize("name", ["flat under a pole", "clip under a pole", "flat and live paths"])
def test_native_code_blocks_an_infinity_with_no_help_from_eager_code(name):
    f, point, expected = PLAIN[name]
    native = ng.jacobian(lambda x: f(*x), jit=True)
    native(point)
    (version,) = native.compiled.versions.values()
    assert version.all[0].kernel.one(point, ()).tolist() == expected


def test_a_closure_at_its_own_pole_raises_if_a_gradient_goes_through():
    with pytest.raises(ZeroDivisionError):
        backward(lambda x: root(x), [0])


def test_the_page_words_closures_and_flat_sides_as_they_ran():
    y = clamp(Value(1.0, label="x")) * 10 + Value(-1.0, label="z").relu().sqrt()
    story = Story(Scene([y], None, View()).as_it_ran(), may_be_live=False)
    said = "\n".join(t.render(story.ledger.numbers) for step in story.steps for t in step.lines)
    assert "Its closure takes ∂L/∂x from 0 to 1" in said
    assert "[z > 0] = 0, since this side is flat" in said
