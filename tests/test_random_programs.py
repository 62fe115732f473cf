"""Views and writes give the right value and derivatives under every nesting of transforms."""

import itertools

import numpy as np
import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

import crenel
from crenel import func
from crenel.autograd import forward_ad
from random_programs import INPUT_SHAPE, Program

SAMPLE_SCALES = (0.5, -1.0)
STEP = np.longdouble(1e-4)


# Each transform turns a function from a tensor to a number into another such function.


def by_func_grad(f, direction):
    return lambda x: (func.grad(f)(x) * direction).sum()


def by_func_jvp(f, direction):
    return lambda x: func.jvp(f, (x,), (direction,))[1]


def by_autograd(f, direction):
    def derivative(x):
        x = x if x.requires_grad else x.clone().requires_grad_()
        (grad,) = crenel.autograd.grad(f(x), x, create_graph=True)
        return (grad * direction).sum()

    return derivative


def by_forward_ad(f, direction):
    def derivative(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, direction))).tangent

    return derivative


def by_vmap(f, _direction):
    def total(x):
        first, second = func.vmap(f)(crenel.stack([x * scale for scale in SAMPLE_SCALES]))
        return first + 2 * second

    return total


def by_differences(f, direction):
    def slope(x, step):
        return (f(x + step * direction) - f(x - step * direction)) / (2 * step)

    return lambda x: (4 * slope(x, STEP) - slope(x, 2 * STEP)) / 3


def by_loop(f, _direction):
    return lambda x: f(x * SAMPLE_SCALES[0]) + 2 * f(x * SAMPLE_SCALES[1])


TRANSFORMS = {
    "grad": (by_func_grad, by_differences),
    "jvp": (by_func_jvp, by_differences),
    "vmap": (by_vmap, by_loop),
    "autograd": (by_autograd, by_differences),
    "dual": (by_forward_ad, by_differences),
}


def is_expressible(nesting):
    """Dual levels do not nest, and autograd.grad needs its graph to be the innermost level."""
    for depth, name in enumerate(nesting):
        outer = nesting[:depth]
        on_level_zero = set(outer) <= {"autograd", "dual"}
        if name == "autograd" and not on_level_zero and outer[-1] != "grad":
            return False
    return nesting.count("dual") <= 1


NESTINGS = [
    nesting
    for depth in range(4)
    for nesting in itertools.product(TRANSFORMS, repeat=depth)
    if is_expressible(nesting)
]


@pytest.mark.parametrize("nesting", NESTINGS, ids=lambda nesting: "-".join(nesting) or "plain")
@settings(max_examples=12, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32))
def test_a_random_program_matches_numpy_and_its_finite_differences(nesting, seed):
    program = Program(seed)
    note(repr(program))
    rng = np.random.default_rng(seed)
    actual, expected = program.on_crenel, program.on_numpy
    for name in reversed(nesting):
        direction = rng.normal(size=INPUT_SHAPE)
        actual = TRANSFORMS[name][0](actual, crenel.tensor(direction))
        expected = TRANSFORMS[name][1](expected, direction)
    x = rng.uniform(-1, 1, INPUT_SHAPE)

    result = actual(crenel.tensor(x)).item()

    assert result == pytest.approx(float(expected(x.astype(np.longdouble))), rel=1e-5, abs=1e-5)
