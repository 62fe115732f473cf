"""The backward engine, leaves and grad modes."""

import gc
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crenel
from crenel import func
from crenel.autograd import forward_ad, grad

X = np.arange(1.0, 7.0).reshape(2, 3) / 4


def leaf(array=X):
    return crenel.tensor(array, requires_grad=True)


def values(tensor):
    return tensor.detach().numpy()


def test_grad_is_none_until_backward_and_then_accumulates_in_the_same_tensor():
    x = leaf()
    assert x.grad is None
    x.square().sum().backward()
    first = x.grad
    (3 * x).sum().backward()
    assert x.grad is first
    assert_allclose(values(x.grad), 2 * X + 3)


def test_leaves_never_share_the_memory_of_their_gradients():
    x, y, cotangent = leaf(), leaf(), crenel.ones(2, 3, dtype=crenel.float64)
    (x + y).backward(cotangent)
    x.grad.mul_(5)
    assert_array_equal(values(y.grad), np.ones((2, 3)))
    assert_array_equal(values(cotangent), np.ones((2, 3)))


def test_summing_cotangents_leaves_the_callers_alone():
    x, cotangent = leaf(), crenel.ones(2, 3, dtype=crenel.float64)
    y = x * 1
    y[0] = 0
    (y + y + x).backward(cotangent)
    assert_array_equal(values(cotangent), np.ones((2, 3)))
    assert_array_equal(values(x.grad), [[1, 1, 1], [3, 3, 3]])


def test_a_gradient_is_laid_out_like_its_leaf():
    x = crenel.tensor(X).t().requires_grad_()
    x.contiguous().square().sum().backward()
    assert x.grad.stride() == x.stride() == (1, 3)


def test_an_overwritten_input_gets_zeros_and_an_unrelated_one_an_error():
    x, unrelated = leaf(), leaf()
    total = (x * 2).zero_().sum()
    assert_array_equal(values(grad(total, x, retain_graph=True)[0]), np.zeros((2, 3)))
    assert grad(total, unrelated, allow_unused=True) == (None,)
    with pytest.raises(RuntimeError, match="input 0 was not used"):
        grad(total, unrelated)


def test_grad_reaches_computed_tensors_and_leaves_dot_grad_alone():
    x = leaf()
    y = x.exp()
    by_y, by_x = grad(y.square().sum(), (y, x))
    assert_allclose(values(by_y), 2 * np.exp(X))
    assert_allclose(values(by_x), 2 * np.exp(2 * X))
    assert x.grad is None


def test_a_second_backward_needs_retain_graph_and_changes_nothing_when_it_fails():
    x = leaf()
    total = x.sin().sum()
    total.backward(retain_graph=True)
    total.backward()
    with pytest.raises(RuntimeError, match=r"sin: .*retain_graph=True"):
        total.backward()
    assert_allclose(values(x.grad), 2 * np.cos(X))


@pytest.mark.parametrize(
    "spoil", [lambda t: t.mul_(2), lambda t: t[0].zero_(), lambda t: t.detach().add_(1)]
)
def test_overwriting_a_saved_tensor_is_an_error_that_names_the_op(spoil):
    saved = leaf() * 1
    total = saved.sin().sum()
    spoil(saved)
    with pytest.raises(RuntimeError, match=r"sin: .*modified by an inplace operation"):
        total.backward()


def test_only_what_a_needed_gradient_reads_is_saved():
    x = leaf()
    y = x * 1
    total = (y * crenel.tensor(X)).sum()
    y.zero_()
    total.backward()
    assert_allclose(values(x.grad), X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: leaf().exp().backward(), "one element"),
        (lambda: crenel.ones(()).backward(), "does not require grad"),
        (lambda: leaf().exp().backward(crenel.ones(3)), r"shape \(3,\)"),
        (lambda: crenel.arange(3).requires_grad_(), "int64"),
        (lambda: leaf().exp().requires_grad_(False), "detach"),
        (lambda: setattr(leaf(), "grad", crenel.ones(2, 3)), "float32 gradient"),
        (lambda: func.vmap(lambda row: row.sum().backward())(leaf()), "func.grad"),
    ],
)
def test_misuse_says_what_to_do(call, message):
    with pytest.raises(RuntimeError, match=message):
        call()


def test_a_very_long_graph_runs_and_is_freed_without_recursion():
    x, factor = leaf(1.0), crenel.tensor(1.00001)
    end = x
    for _ in range(200_000):
        end = end * factor
    end.backward(retain_graph=True)
    assert x.grad.item() == pytest.approx(end.item(), rel=1e-3)
    del end
    gc.collect()


def test_many_overlapping_slices_and_lookups_sum_to_one_gradient():
    x, ids = leaf(), crenel.tensor([1, 1, 0])
    terms = [x[:, i % 2 :].sum() + x[0].sum() + x.index_select(0, ids).sum() for i in range(10)]
    sum(terms).backward()
    assert_array_equal(values(x.grad), [[25, 30, 30], [25, 30, 30]])


def test_no_grad_mutes_the_open_levels_but_not_later_ones_or_tangents():
    x = leaf()
    with crenel.no_grad():
        assert not (x * 2).requires_grad
        inner = func.grad(lambda t: t.square().sum())(x)
        _, tangent = func.jvp(crenel.square, (x,), (crenel.ones_like(x),))
    assert not inner.requires_grad
    assert_allclose(values(inner), 2 * X)
    assert_allclose(values(tangent), 2 * X)

    def with_a_constant_factor(t):
        with crenel.no_grad():
            factor = t * 3
        return (factor * t).sum()

    assert_allclose(values(func.grad(with_a_constant_factor)(x)), 3 * X)


def test_grad_mode_belongs_to_its_thread():
    seen = []
    with crenel.no_grad():
        thread = threading.Thread(target=lambda: seen.append((leaf() * 2).requires_grad))
        thread.start()
        thread.join()
    assert seen == [True]


def test_nested_derivatives_do_not_confuse_their_variables():
    one = crenel.tensor(1.0)
    assert func.grad(lambda x: x * func.grad(lambda y: x + y)(one))(one).item() == 1

    def derivative(f, at):
        return func.jvp(f, (at,), (one,))[1]

    assert derivative(lambda x: x * derivative(lambda y: x + y, one), one).item() == 1


def test_a_pullback_can_be_mapped_after_its_level_has_closed():
    _, pullback = func.vjp(lambda t: t.sin().sum(1), crenel.tensor(X))
    (jacobian,) = func.vmap(pullback)(crenel.tensor(np.eye(2)))
    assert_allclose(values(jacobian), np.eye(2)[:, :, None] * np.cos(X))


def test_a_tangent_can_be_differentiated_and_ends_with_its_level():
    x = leaf()
    with forward_ad.dual_level():
        result = forward_ad.make_dual(x, crenel.ones_like(x)).exp()
        tangent = forward_ad.unpack_dual(result).tangent
    assert_allclose(values(grad(tangent.sum(), x)[0]), np.exp(X))
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(result * 2).tangent is None


def test_a_results_tangent_does_not_share_memory_with_its_operands():
    tangent = crenel.ones(3)
    with forward_ad.dual_level():
        result = forward_ad.make_dual(crenel.zeros(3), tangent) + 1
        tangent.zero_()
        assert forward_ad.unpack_dual(result).tangent.tolist() == [1, 1, 1]


def test_detach_stops_every_level():
    x = crenel.tensor(X)
    assert_allclose(values(func.grad(lambda t: (t.detach() * t).sum())(x)), X)
    assert_allclose(values(func.jvp(lambda t: t.detach() * t, (x,), (x,))[1]), X * X)
    assert_allclose(values(func.vmap(lambda row: row.detach() * 2)(x)), 2 * X)
