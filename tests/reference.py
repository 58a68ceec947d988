"""What the tests share: expected values from mpmath, inputs from the op table, and helpers."""

import itertools
import math
import random
from xml.etree import ElementTree

import mpmath
import numpy as np

import nodegrad as ng
from nodegrad import Value
from nodegrad.engine.apply import apply
from nodegrad.engine.op import TABLE
from nodegrad.graph.long_floats import LongFloats
from nodegrad.graph.tape import Tape

OPS = list(TABLE.values())
EXACT = LongFloats(mpmath)

# Where the table's formula is arranged for floats, the textbook's stands here as a second
# opinion. Any other op is compared with its own forward formula, run in mpmath.
DEFINITIONS = {
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "gelu": lambda x: x * mpmath.ncdf(x),
    "relu": lambda x: max(x, 0),
    "leaky_relu": lambda x, slope: max(x, 0) + slope * min(x, 0),
    "clip": lambda x, low, high: min(max(x, low), high),
    "maximum": lambda *xs: max(xs),
    "minimum": lambda *xs: min(xs),
    "logsumexp": lambda *xs: mpmath.log(sum(map(mpmath.exp, xs))),
    "logit": lambda p: mpmath.log(p / (1 - p)),
    "logaddexp": lambda x, y: mpmath.log(mpmath.exp(x) + mpmath.exp(y)),
    "ndtr": mpmath.ncdf,
    "lgamma": lambda x: mpmath.loggamma(x).real,
    "digamma": mpmath.digamma,
    "ceil": mpmath.ceil,
    "round": mpmath.nint,
    "sign": mpmath.sign,
    "remainder": lambda x, y: x - y * mpmath.floor(x / y),
    "floor_divide": lambda x, y: mpmath.floor(x / y),
    "dot": lambda w, x, b: w * x + b,
}


def exact(op, *xs):
    definition = DEFINITIONS.get(op.name)
    return definition(*xs) if definition else op.forward(EXACT, *xs)


def exact_derivative(op, point, orders):
    """A partial derivative by differences in enough digits to see the slope of a far tail."""
    with mpmath.workdps(420):
        xs = [mpmath.mpf(x) for x in point]
        scales = [abs(x) or 1 for x in xs]

        def scaled(*steps):
            return exact(op, *(x + s * h for x, s, h in zip(xs, scales, steps, strict=True)))

        result = mpmath.diff(scaled, [0] * len(xs), orders, h=mpmath.mpf(10) ** -40)
        return result / mpmath.fprod(s**k for s, k in zip(scales, orders, strict=True))


def arity(op):
    return len(op.rules) or 3


def defined(op, point):
    try:
        return math.isfinite(op.value(point))
    except (ArithmeticError, ValueError):
        return False


def is_staircase(op):
    return not op.gradient and not any(op.rules)


def near_a_jump(op, point):
    stairs = TABLE["floor_divide"] if op.name == "remainder" else op
    if not is_staircase(stairs):
        return False
    step = 1e-4 * abs(point[0]) or 1e-9
    return len({stairs.value([point[0] + k * step, *point[1:]]) for k in (-1, 0, 1)}) > 1


def points(op, sizes, most=60):
    """Points of the op's domain, away from its kinks, with operands of the given sizes."""
    numbers = [sign * size for size in sizes for sign in (1, -1)]
    grid = list(itertools.permutations(numbers, arity(op)))
    random.Random(op.name).shuffle(grid)
    grid = [p for p in grid if defined(op, p) and (op.name != "power" or p[0] > 0)]
    grid = [p for p in grid if not near_a_jump(op, p)]
    return grid[: most if arity(op) > 1 else None]


def random_graph(rng, leaves, size):
    """A random expression over every op, with shared nodes and constants. Returns its root."""
    pool = list(leaves)
    while len(pool) < len(leaves) + size:
        op = rng.choice(OPS)
        count = len(op.rules) or rng.randint(2, 6)
        operands = [rng.choice(pool[-8:] if rng.random() < 0.6 else pool) for _ in range(count)]
        if count > 1 and rng.random() < 0.3:
            operands[rng.randrange(count)] = rng.uniform(-2, 2)
        numbers = [x._number if isinstance(x, Value) else x for x in operands]
        if defined(op, numbers) and abs(op.value(numbers)) < 30 and tame(op, numbers):
            pool.append(apply(op, operands))
    return apply(TABLE["sum"], pool[len(leaves) :: 3] + pool[-1:])


def tame(op, numbers):
    if op.name == "arctan2" and abs(numbers[0]) < 1e-3:
        return False  # its branch cut
    if near_a_jump(op, numbers):
        return False
    return all(abs(slope) < 100 for slope in op.float_partials(numbers, numbers))


def textbook_net():
    """The 2-2-2-1 sigmoid net whose numbers are worked out in demos/textbook.py."""
    from nodegrad import nn

    model = nn.MLP(2, [2, 2, 1], activation="sigmoid", output_activation="sigmoid")
    weights = [0.5, -0.3, 0.1, 0.8, 0.2, -0.1, 0.4, -0.6, 0.05, 0.7, 0.1, 0.2, 0.9, -0.5, -0.3]
    for parameter, weight in zip(model.parameters(), weights, strict=True):
        parameter.data = weight
    return model


TEXTBOOK_DELTAS = {
    "z3[0]": -0.552457854359,
    "z2[0]": -0.123858607442,
    "z2[1]": 0.061316618778,
    "z1[0]": -0.001574394618,
    "z1[1]": 0.017208356209,
}


AWKWARD_LABELS = ["w_{1}", "a->b", "|x|", "<b>", "a&amp;b", 'w"1', "\\N", "dir\\", "x:y", "δ₁"]
AWKWARD_LABELS += ["中文", "</svg><script>", "$steps", "", "<!--"]


def awkward_graph():
    root = apply(TABLE["sum"], [Value(1.0, label=label) for label in AWKWARD_LABELS])
    root.backward()
    return root


def random_function(seed):
    """A random graph as a function, a point in its domain, and the size of its terms there."""
    rng = random.Random(seed)
    leaves = [Value(rng.uniform(-2, 2)) for _ in range(3)]
    tape = Tape(random_graph(rng, leaves, 25))

    def f(x):
        made = {tape.index.get(leaf, -1): node for leaf, node in zip(leaves, x, strict=True)}
        for i, op in enumerate(tape.ops):
            if op:
                made[i] = apply(op, list(map(made.get, tape.inputs[i], tape.operands[i])))
        return made[len(tape) - 1]

    return f, np.array([leaf.data for leaf in leaves])


def size_of_terms(f, point):
    root = f([Value(x) for x in point])
    root.backward()
    return sum(max(abs(node.data), 1) * max(abs(node.grad), 1) for node in ng.nodes(root))


def elements(svg, tag):
    return list(ElementTree.fromstring(svg).iterfind(f".//{{*}}{tag}"))


def texts(svg):
    return [element.text or "" for element in elements(svg, "text")]
