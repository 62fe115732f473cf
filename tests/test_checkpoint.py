"""`utils.checkpoint` gives the same derivatives and keeps no intermediates."""

import weakref

import numpy as np
import pytest

import crenel
from crenel import func, nn
from crenel.autograd import gradgradcheck
from crenel.testing import assert_close
from crenel.utils.checkpoint import checkpoint, checkpoint_sequential


def model():
    crenel.manual_seed(0)
    layers = (nn.Linear(4, 8), nn.GELU(), nn.Dropout(0.5), nn.LayerNorm(8), nn.Linear(8, 2))
    return nn.Sequential(*layers)


@pytest.mark.parametrize(
    "run",
    [
        checkpoint,
        lambda f, x: checkpoint(lambda y: checkpoint(f, y), x, use_reentrant=True),
        lambda f, x: checkpoint_sequential(f, 4, x),
    ],
)
def test_gradients_and_later_random_numbers_are_the_same_as_without(run):
    def outcome(run):
        net = model()
        loss = run(net, crenel.randn(5, 4)).square().sum()
        between = crenel.rand(3)
        loss.backward()
        return [p.grad for p in net.parameters()], between, crenel.rand(3)

    assert_close(outcome(run), outcome(lambda f, x: f(x)), rtol=0, atol=0)


def test_intermediates_are_freed_and_the_function_runs_once_more():
    arrays = []

    def function(x):
        array = np.full(3, 2.0)
        arrays.append(weakref.ref(array))
        return (x * crenel.from_numpy(array)).sin()

    x = crenel.zeros(3, dtype=crenel.float64, requires_grad=True)
    total = checkpoint(function, x).sum()
    assert [array() for array in arrays] == [None]
    total.backward()
    assert [array() for array in arrays] == [None, None]
    assert x.grad.tolist() == [2, 2, 2]


def test_it_can_be_differentiated_twice_and_transformed():
    def plain(x):
        return (x.exp() * x).sin().sum()

    def saving(x):
        return checkpoint(plain, x)

    x = crenel.linspace(0, 1, 4, dtype=crenel.float64, requires_grad=True)
    assert gradgradcheck(saving, x, check_fwd_over_rev=True)
    assert_close(func.hessian(saving)(x), func.hessian(plain)(x))


def test_a_change_before_the_second_run_is_an_error():
    x, weight = crenel.ones(3, requires_grad=True), crenel.ones(3)
    for spoil, message in [(x.detach(), "an argument"), (weight, "mul: .*inplace")]:
        total = checkpoint(lambda y: (y + 1).sin() * weight, x).sum()
        spoil.add_(1)
        with pytest.raises(RuntimeError, match=message):
            total.backward()

    lengths = iter([3, 2])
    total = checkpoint(lambda y: y[: next(lengths)].sin(), x).sum()
    with pytest.raises(RuntimeError, match="did something else"):
        total.backward()


def test_other_tensors_or_flags_in_the_second_run_are_an_error():
    x, weight = crenel.ones(3, requires_grad=True), crenel.ones(3)
    total = checkpoint(lambda y: (y * weight).sin(), x).sum()
    weight.requires_grad_()
    with pytest.raises(RuntimeError, match="same requires_grad"):
        total.backward()

    total = checkpoint(lambda y: (y * weight).sin(), x).sum()
    weight = weight * 2
    with pytest.raises(RuntimeError, match="same tensors"):
        total.backward()
