"""`autograd.Function`: derivatives written by hand, on the tape and under every transform."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import crenel
from crenel import func
from crenel.autograd import Function, forward_ad, grad, gradcheck, gradgradcheck
from crenel.autograd.function import once_differentiable

X = np.arange(1.0, 7.0).reshape(2, 3) / 4


def leaf(array=X):
    return crenel.tensor(array, requires_grad=True)


class ScaledExp(Function):
    """exp(x) * scale + shift, and exp(x). It saves an input and an output."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x, scale, shift=1.0):
        grown = x.exp()
        return grown * scale + shift, grown

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[1], output[1])
        ctx.save_for_forward(inputs[1], output[1])

    @staticmethod
    def backward(ctx, of_first, of_second):
        scale, grown = ctx.saved_tensors
        return (of_first * scale + of_second) * grown, of_first * grown, None

    @staticmethod
    def jvp(ctx, of_x, of_scale, _):
        scale, grown = ctx.saved_tensors
        return (of_x * scale + of_scale) * grown, of_x * grown


class NumpySin(Function):
    """Its forward cannot be traced, and it has a rule of its own for batches."""

    @staticmethod
    def forward(x, phase):
        return crenel.as_tensor(np.sin(x.numpy() + phase))

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(inputs[0])
        ctx.save_for_forward(inputs[0])
        ctx.phase = inputs[1]

    @staticmethod
    def backward(ctx, cotangent):
        return NumpySin.jvp(ctx, cotangent, None), None

    @staticmethod
    def jvp(ctx, tangent, _):
        return tangent * NumpySin.apply(ctx.saved_tensors[0], ctx.phase + np.pi / 2)

    @staticmethod
    def vmap(info, in_dims, x, phase):
        return NumpySin.apply(x, phase), in_dims[0]


class SquareInPlace(Function):
    @staticmethod
    def forward(x):
        return x.mul_(x)

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.mark_dirty(output)
        ctx.save_for_backward(output)
        ctx.save_for_forward(output)

    @staticmethod
    def backward(ctx, cotangent):
        return cotangent * 2 * ctx.saved_tensors[0].sqrt()

    @staticmethod
    def jvp(ctx, tangent):
        return tangent.mul_(2 * ctx.saved_tensors[0].sqrt())

    @staticmethod
    def vmap(info, in_dims, x):
        return SquareInPlace.apply(x), 0


def square_a_part(x, square):
    y = x.square() + 1
    square(y[..., 1:])
    return y


CASES = {
    "generated": (
        lambda x: sum(ScaledExp.apply(x, x.sum())),
        lambda x: x.exp() * x.sum() + 1 + x.exp(),
    ),
    "shared operand": (
        lambda x: ScaledExp.apply(crenel.tensor(X[0]), x, shift=2.0)[0],
        lambda x: crenel.tensor(X[0]).exp() * x + 2,
    ),
    "numpy": (lambda x: NumpySin.apply(x, 0.0), crenel.sin),
    "in place": (
        lambda x: square_a_part(x, SquareInPlace.apply),
        lambda x: square_a_part(x, lambda part: part.mul_(part)),
    ),
}

TRANSFORMS = {
    "plain": lambda f: f,
    "jacrev": func.jacrev,
    "jacfwd": func.jacfwd,
    "vmap": lambda f: lambda x: func.vmap(f)(crenel.stack([x, x / 2])),
}


@pytest.mark.parametrize("outer", TRANSFORMS)
@pytest.mark.parametrize("inner", TRANSFORMS)
@pytest.mark.parametrize("case", CASES)
def test_a_function_matches_the_builtin_ops_under_any_two_transforms(case, inner, outer):
    actual, expected = (
        TRANSFORMS[outer](TRANSFORMS[inner](f))(crenel.tensor(X)) for f in CASES[case]
    )
    assert_allclose(actual.numpy(), expected.numpy(), atol=1e-12)


@pytest.mark.parametrize("case", CASES)
def test_a_function_passes_finite_differences_on_the_tape(case):
    f = CASES[case][0]
    assert gradcheck(f, leaf(), check_forward_ad=True, check_batched_grad=True)
    assert gradgradcheck(f, leaf(), check_fwd_over_rev=True)


def function_of(forward, backward):
    return type("Custom", (Function,), {"forward": forward, "backward": backward})


def test_the_context_says_what_is_needed_and_absent_gradients_can_stay_none():
    seen = {}

    def forward(ctx, x, label, y):
        seen["forward"] = ctx.needs_input_grad, crenel.is_grad_enabled()
        ctx.set_materialize_grads(False)
        rank = x.argmax().double()
        ctx.mark_non_differentiable(rank)
        return x * 2, label, y * 3, rank

    def backward(ctx, *grads):
        seen["backward"] = ctx.needs_input_grad, [g is None for g in grads]
        return grads[0] * 2, None, None

    x, y = leaf(), leaf()
    doubled, label, _, rank = function_of(forward, backward).apply(x, "text", y)
    grad(doubled.sum(), x, retain_graph=True)
    assert seen == {
        "forward": ((True, False, True), False),
        "backward": ((True, False, False), [False, True, True, True]),
    }
    doubled.sum().backward()
    assert (label, rank.requires_grad, y.grad) == ("text", False, None)
    assert doubled.grad_fn.name() == "CustomBackward"


def test_a_returned_input_is_a_new_tensor_that_can_be_written_safely():
    reverse = function_of(lambda ctx, x: x.view_as(x), lambda ctx, g: -g)
    x = leaf()
    y = x * 1
    (reverse.apply(y).mul_(3) + y).sum().backward()
    assert_allclose(y.detach().numpy(), X)
    assert_allclose(x.grad.numpy(), np.full((2, 3), -2.0))


def test_a_jagged_argument_gets_a_jagged_gradient():
    triple = function_of(lambda ctx, x: x * 3, lambda ctx, g: g * 3 if g.is_nested else None)
    values = leaf()
    batch = crenel.nested.nested_tensor_from_jagged(values, crenel.tensor([0, 2, 2]))
    triple.apply(batch).sum().backward()
    assert_allclose(values.grad.numpy(), np.full((2, 3), 3.0))


def save_and_double(ctx, x):
    ctx.save_for_backward(x)
    return x * 2


@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda ctx, g: (), RuntimeError, "must return 1 values"),
        (lambda ctx, g: (g, g), RuntimeError, "must return 1 values"),
        (lambda ctx, g: g[0, :2], RuntimeError, r"CustomBackward: .*shape \(2,\)"),
        (lambda ctx, g: 1.0, TypeError, "tensors or None"),
        (lambda ctx, g: g @ g, RuntimeError, "^(matmul|__matmul__): "),
    ],
)
def test_a_bad_backward_is_an_error(backward, error, message):
    with pytest.raises(error, match=message):
        function_of(save_and_double, backward).apply(leaf()).sum().backward()


def test_saved_tensors_are_checked_and_freed():
    double = function_of(save_and_double, lambda ctx, g: g * 2)
    y = leaf() * 1
    total = double.apply(y).sum()
    total.backward(retain_graph=True)
    y.add_(1)
    with pytest.raises(RuntimeError, match=r"CustomBackward: .*inplace"):
        total.backward()


def test_a_missing_rule_is_named():
    double = function_of(save_and_double, lambda ctx, g: g * 2)
    x = crenel.tensor(X)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match=r"Custom must .* jvp"):
        double.apply(forward_ad.make_dual(x, x))
    with pytest.raises(RuntimeError, match="setup_context"):
        func.vmap(double.apply)(x)
    unmapped = type("Unmapped", (ScaledExp,), {"generate_vmap_rule": False})
    with pytest.raises(RuntimeError, match="generate_vmap_rule"):
        func.vmap(unmapped.apply)(x, x)


def test_a_saved_leaf_is_the_tensor_itself():
    def forward(ctx, x):
        with crenel.enable_grad():
            inner = x.detach().requires_grad_()
            ctx.save_for_backward(inner, result := inner.square())
        return result.detach()

    def backward(ctx, cotangent):
        inner, result = ctx.saved_tensors
        result.backward(cotangent)
        return inner.grad

    x = leaf()
    function_of(forward, backward).apply(x).sum().backward()
    assert_allclose(x.grad.numpy(), 2 * X)


def test_outputs_on_one_memory_can_be_written_apart():
    twice = function_of(lambda ctx, x: (y := x * 2, y), lambda ctx, g, h: 2 * (g + h))
    x = leaf()
    first, second = twice.apply(x)
    first.mul_(3)
    assert_allclose(second.detach().numpy(), 2 * X)
    assert_allclose(grad((first + second).sum(), x)[0].numpy(), np.full((2, 3), 8.0))


def test_a_forward_that_takes_the_context_works_under_one_derivative():
    double = function_of(save_and_double, lambda ctx, g: g * 2)
    double.jvp = lambda ctx, tangent: tangent * 2
    x = crenel.tensor(X[0])
    for jacobian in (func.jacfwd, func.jacrev):
        assert_allclose(jacobian(double.apply)(x).numpy(), 2 * np.eye(3))
    with pytest.raises(RuntimeError, match="setup_context"):
        func.hessian(double.apply)(x)


def test_once_differentiable_refuses_a_second_derivative():
    @once_differentiable
    def backward(ctx, cotangent):
        return cotangent * ctx.saved_tensors[0]

    x = leaf()
    (first,) = grad(function_of(save_and_double, backward).apply(x).sum(), x, create_graph=True)
    assert_allclose(first.detach().numpy(), X)
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.sum().backward()
