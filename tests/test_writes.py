"""What a write may and may not do. test_random_programs.py checks the derivatives at large."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crenel
from crenel import func
from crenel.autograd import forward_ad, grad

X = np.arange(1.0, 10.0).reshape(3, 3) / 4


def leaf():
    return crenel.tensor(X, requires_grad=True)


@pytest.mark.parametrize("target", [lambda t: t, lambda t: t[1], lambda t: t.t()])
def test_a_leaf_can_be_written_only_inside_no_grad_and_stays_a_leaf(target):
    x, expected = leaf(), crenel.tensor(X)
    with pytest.raises(RuntimeError, match=r"add_: a leaf that requires grad"):
        target(x).add_(1)
    assert_array_equal(x.detach().numpy(), X)
    with crenel.no_grad():
        target(x).add_(1)
    target(expected).add_(1)
    x.square().sum().backward()
    assert x.is_leaf
    assert_allclose(x.grad.numpy(), 2 * expected.numpy())


def test_a_view_made_inside_no_grad_cannot_be_written_outside_it():
    y = leaf() * 1
    with crenel.no_grad():
        row = y[0]
    with pytest.raises(RuntimeError, match="made inside no_grad"):
        row.mul_(2)


def test_a_write_makes_a_plain_buffer_and_its_older_views_differentiable():
    x, buffer = leaf(), crenel.zeros(3, 3, dtype=crenel.float64)
    column = buffer[:, 0]
    buffer[1] = x[2] * 5
    assert column.requires_grad
    assert_array_equal(grad(column.sum(), x)[0].numpy(), [[0, 0, 0], [0, 0, 0], [5, 0, 0]])


@pytest.mark.parametrize("tracked", [False, True])
@pytest.mark.parametrize(
    ("target", "source"),
    [
        (lambda a: a[1:], lambda a: a[:-1]),
        (lambda a: a, lambda a: a.T),
        (lambda a: a, lambda a: a[0]),
    ],
)
def test_an_overlapping_operand_is_read_before_the_write(target, source, tracked):
    x = crenel.tensor(X, requires_grad=tracked).clone()
    assert_allclose(target(x).mul_(source(x)).detach().numpy(), target(X) * source(X))


def test_two_tensors_from_one_numpy_array_are_known_to_overlap():
    array = np.arange(100.0)
    crenel.from_numpy(array[1:]).copy_(crenel.from_numpy(array[:-1]))
    assert_array_equal(array[1:], np.arange(99.0))


def test_a_tensor_that_holds_an_element_twice_cannot_be_written():
    for tensor in (crenel.zeros(3).expand(2, 3), crenel.zeros(5).as_strided((3, 3), (1, 1))):
        with pytest.raises(RuntimeError, match="at one address"):
            tensor.add_(1)
    interleaved = crenel.zeros(8)
    interleaved.as_strided((3, 2), (2, 3)).add_(1)
    assert interleaved.tolist() == [1, 0, 1, 1, 1, 1, 0, 1]


def double_through_vmap(y):
    func.vmap(lambda row: row.mul_(2))(y)


def double_through_a_result_of_vmap(y):
    func.vmap(lambda row: row[:])(y).mul_(2)


def double_through_jvp(y):
    func.jvp(lambda t: t.mul_(2), (y,), (crenel.ones_like(y),))


def double_through_a_dual(y):
    with forward_ad.dual_level():
        forward_ad.make_dual(y, crenel.ones_like(y)).mul_(2)


def double_through_a_primal(y):
    with forward_ad.dual_level():
        forward_ad.unpack_dual(forward_ad.make_dual(y, crenel.ones_like(y))).primal.mul_(2)


def double_through_vjp(y):
    func.vjp(lambda t: t.mul_(2), y)


def double_through_a_result_of_vjp(y):
    func.vjp(lambda t: t.view(9), y)[0].mul_(2)


@pytest.mark.parametrize(
    "double",
    [
        double_through_vmap,
        double_through_a_result_of_vmap,
        double_through_jvp,
        double_through_a_dual,
        double_through_a_primal,
        double_through_vjp,
        double_through_a_result_of_vjp,
    ],
)
def test_a_write_to_a_transforms_argument_reaches_the_callers_graph(double):
    def total(x):
        y = x.square()
        double(y)
        return y.sum()

    x = leaf()
    assert total(x).item() == pytest.approx(2 * np.square(X).sum())
    assert_allclose(grad(total(x), x)[0].numpy(), 4 * X)
    assert_allclose(func.grad(total)(crenel.tensor(X)).numpy(), 4 * X)


def test_samples_cannot_be_written_to_a_tensor_that_they_share():
    shared = crenel.zeros(3, dtype=crenel.float64)
    with pytest.raises(RuntimeError, match="all samples share"):
        func.vmap(shared.add_)(crenel.tensor(X))
    assert shared.tolist() == [0, 0, 0]
    own = func.vmap(lambda row: crenel.zeros_like(row).add_(row))(crenel.tensor(X))
    assert_array_equal(own.numpy(), X)


def test_a_parameter_reshaped_inside_no_grad_keeps_its_gradient():
    x = leaf()
    x[0].sum().backward()
    with pytest.raises(RuntimeError, match="leaf"):
        x.t_()
    with crenel.no_grad():
        x.t_()
    x[0].sum().backward()
    assert_array_equal(x.grad.numpy(), [[2, 1, 1], [1, 0, 0], [1, 0, 0]])


def test_a_very_long_chain_of_views_is_written_and_freed_without_recursion():
    x = crenel.ones(1, requires_grad=True)
    base = view = x * 1
    for _ in range(50_000):
        view = view[0:1]
    view.mul_(3)
    assert grad(base.sum(), x)[0].item() == 3


def test_views_follow_their_bases_flag():
    base, weight = crenel.tensor(X), leaf()
    row = base.requires_grad_(False)[0]
    base.requires_grad_()
    with pytest.raises(RuntimeError, match="leaf"):
        row.mul_(2)
    base.requires_grad_(False).mul_(weight)
    assert_allclose(grad(row.sum(), weight)[0].numpy(), X * [[1], [0], [0]])


def test_grad_differentiates_by_an_arguments_value_before_a_write():
    gradient = func.grad(lambda t: (t[0].mul_(3), t.square().sum())[1])(crenel.tensor(X))
    assert_allclose(gradient.numpy(), 2 * X * [[9], [1], [1]])
