"""Watching and steering a backward pass: hooks, retained gradients, options and anomaly mode."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import crenel
from crenel import func
from crenel.autograd import forward_ad, grad

X = np.arange(1.0, 4.0)


def leaf():
    return crenel.tensor(X, requires_grad=True)


def test_hooks_see_the_whole_gradient_once_and_in_order_until_removed():
    x, seen = leaf(), []
    y = x * 1
    doubling = y.register_hook(lambda g: g * 2)
    y.register_hook(lambda g: seen.append(g.tolist()))
    x.register_hook(lambda g: g + 10)
    total = y[0] + y.sum()
    total.backward(retain_graph=True)
    doubling.remove()
    assert grad(total, x)[0].tolist() == [12, 11, 11]
    assert seen == [[4, 2, 2], [2, 1, 1]]
    assert x.grad.tolist() == [14, 12, 12]


def test_a_hook_works_inside_a_transform_and_may_remove_itself():
    def loss(x):
        handle = x.register_hook(lambda g: handle.remove() or -g)
        return x.square().sum()

    assert_allclose(func.vmap(func.grad(loss))(crenel.tensor(X)).numpy(), -2 * X)


def test_a_hook_on_a_jagged_tensor_gets_a_jagged_gradient():
    values = leaf()
    batch = crenel.nested.nested_tensor_from_jagged(values, crenel.tensor([0, 1, 3]))
    batch.register_hook(lambda g: g * crenel.tensor([[2.0], [5.0]]))
    batch.sum().backward()
    assert values.grad.tolist() == [2, 5, 5]


@pytest.mark.parametrize(
    ("hook", "error", "message"),
    [
        (lambda g: g[1:], RuntimeError, "shape"),
        (lambda g: g.float(), RuntimeError, "float32"),
        (lambda g: 1, TypeError, "tensor or None"),
        (lambda g: 1 / 0, ZeroDivisionError, "division"),
    ],
)
def test_a_bad_hook_is_an_error(hook, error, message):
    x = leaf()
    x.register_hook(hook)
    with pytest.raises(error, match=message):
        x.sum().backward()
    assert x.grad is None


def test_a_retained_gradient_comes_after_hooks_and_follows_writes():
    y = leaf() * 1
    y.retain_grad()
    y.mul_(3)
    y.register_hook(lambda g: g + 1)
    y.square().sum().backward()
    assert y.retains_grad
    assert_allclose(y.grad.numpy(), 6 * X + 1)


def test_backward_fills_only_the_inputs_that_it_is_given():
    x, other = leaf(), leaf()
    y = x * other
    y.square().sum().backward(inputs=[x, y, x])
    assert other.grad is None
    assert_allclose(x.grad.numpy(), 2 * X**3)
    assert_allclose(y.grad.numpy(), 2 * X**2)


def test_batched_cotangents_give_batched_gradients():
    x, unused = leaf(), leaf()
    rows, none = grad(
        x.cumsum(0), (x, unused), crenel.eye(3).double(), is_grads_batched=True, allow_unused=True
    )
    assert_allclose(rows.numpy(), np.tril(np.ones((3, 3))))
    assert none is None


def test_anomaly_mode_names_the_op_and_the_line_that_called_it():
    def total():
        return ((leaf() * 0).sqrt() * 0).sum()

    total().backward()
    with crenel.autograd.detect_anomaly():
        with pytest.raises(RuntimeError, match=r"(?s)sqrt: .*nan.*\(leaf\(\) \* 0\)\.sqrt"):
            total().backward()
        leaf().sqrt().sum().backward()
    assert not crenel.is_anomaly_enabled()


def test_inference_mode_outranks_enable_grad_and_drops_tangents():
    x = leaf()
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x.detach())
        with crenel.inference_mode():
            with crenel.enable_grad():
                muted = dual * 2
            with crenel.inference_mode(False):
                recorded = x * 2
            assert crenel.is_inference_mode_enabled()
        assert forward_ad.unpack_dual(muted).tangent is None
    assert (muted.requires_grad, recorded.requires_grad, (x * 2).requires_grad) == (
        False,
        True,
        True,
    )


def test_assigning_data_swaps_the_memory_and_keeps_the_leaf():
    x = leaf()
    x.sum().backward()
    x.data = crenel.tensor(2 * X)
    x.square().sum().backward()
    assert_allclose(x.grad.numpy(), 1 + 4 * X)
    x.data = crenel.ones(2, 2)
    x.sum().backward()
    assert (x.is_leaf, x.grad.dtype, x.grad.shape) == (True, crenel.float32, (2, 2))


def test_a_cycle_through_a_hook_is_collected_once_no_graph_needs_it():
    class Owner:
        def __init__(self):
            self.x = leaf()
            self.x.register_hook(self.double)

        def double(self, g):
            return calls.append(g) or g * 2

    calls, owner = [], Owner()
    alive, total = weakref.ref(owner), owner.x[0]
    del owner
    gc.collect()
    total.backward()
    assert len(calls) == 1
    del total
    gc.collect()
    assert alive() is None


def test_a_cycle_through_a_functions_context_is_collected():
    contexts = []

    class KeepsItsOutput(crenel.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            contexts.append(weakref.ref(ctx))
            ctx.output = x.exp()
            return ctx.output

    KeepsItsOutput.apply(leaf())
    gc.collect()
    assert contexts[0]() is None


def test_hooks_and_gradients_survive_a_change_of_dtype_or_shape():
    x = leaf()
    x.register_hook(lambda g: g * 3)
    x.sum().backward()
    x.data = x.data.float()
    y = x * 1
    y.retain_grad()
    y.unsqueeze_(0).sum().backward()
    assert (x.grad.tolist(), y.grad.tolist()) == ([6, 6, 6], [[1, 1, 1]])


def test_a_leaf_frozen_after_the_forward_pass_gets_no_gradient():
    x, frozen = leaf(), leaf()
    y = x * frozen
    frozen.requires_grad = False
    y.sum().backward()
    assert frozen.grad is None
    assert not y.detach_().requires_grad


def test_a_gradient_reshaped_behind_the_engines_back_is_an_error():
    x = crenel.ones(2, 3, requires_grad=True)
    x.sum().backward()
    x.grad.t_()
    with pytest.raises(RuntimeError, match="no longer fits"):
        x.sum().backward()
    y = x * 2
    y.register_hook(lambda g: setattr(g, "data", g[0]))
    with pytest.raises(RuntimeError, match="shape"):
        y.square().sum().backward()


def test_a_tensor_takes_attributes_and_weak_references():
    x = leaf()
    x.itself, alive = x, weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None


def test_memory_is_not_shared_where_a_tangent_would_be_lost():
    with pytest.raises(RuntimeError, match="tangent"):
        func.jacfwd(lambda x: crenel.from_numpy(np.sin(x.numpy())))(crenel.tensor(X))
