"""`autograd.functional` and the rest of `func`, against derivatives worked out by hand."""

import numpy as np
import pytest

import crenel
from crenel import func, nn
from crenel.autograd import functional
from crenel.testing import assert_close

A, B = np.array([0.5, -1.0, 2.0]), np.array([[1.0, 2.0, 3.0], [-1.0, 0.5, 0.25]])
INPUTS = (crenel.tensor(A), crenel.tensor(B))


def tensors(tree):
    return tuple(map(tensors, tree)) if isinstance(tree, tuple) else crenel.tensor(tree)


def pair(a, b):
    return b @ a.sin(), a.square().sum()


JACOBIAN = tensors(
    ((B * np.cos(A), np.einsum("ij,k->ijk", np.eye(2), np.sin(A))), (2 * A, np.zeros((2, 3))))
)


def scalar(a, b):
    return (b @ a.sin()).sum()


MIXED = np.broadcast_to(np.diag(np.cos(A)), (2, 3, 3))
HESSIAN = tensors(
    ((np.diag(-B.sum(0) * np.sin(A)), MIXED.transpose(1, 0, 2)), (MIXED, np.zeros((2, 3, 2, 3))))
)


@pytest.mark.parametrize(
    "jacobian",
    [
        lambda f, x: functional.jacobian(f, x),
        lambda f, x: functional.jacobian(f, x, vectorize=True),
        lambda f, x: functional.jacobian(f, x, vectorize=True, strategy="forward-mode"),
        lambda f, x: func.jacrev(f, (0, 1))(*x),
        lambda f, x: func.jacrev(f, (0, 1), chunk_size=2)(*x),
        lambda f, x: func.jacfwd(f, (0, 1))(*x),
    ],
)
def test_every_jacobian_has_a_block_per_output_and_input(jacobian):
    assert_close(jacobian(pair, INPUTS), JACOBIAN)


@pytest.mark.parametrize(
    "hessian",
    [
        lambda f, x: functional.hessian(f, x),
        lambda f, x: functional.hessian(f, x, vectorize=True),
        lambda f, x: functional.hessian(
            f, x, vectorize=True, outer_jacobian_strategy="forward-mode"
        ),
        lambda f, x: func.hessian(f, (0, 1))(*x),
        lambda f, x: func.jacrev(func.jacfwd(f, (0, 1)), (0, 1))(*x),
    ],
)
def test_every_hessian_has_a_block_per_pair_of_inputs(hessian):
    assert_close(hessian(scalar, INPUTS), HESSIAN)


def times(blocks, vectors):
    return tuple(
        sum(crenel.tensordot(block, v, v.dim()) for block, v in zip(row, vectors, strict=True))
        for row in blocks
    )


def test_products_with_vectors_match_the_whole_matrices():
    assert_close(functional.jvp(pair, INPUTS, INPUTS), (pair(*INPUTS), times(JACOBIAN, INPUTS)))
    assert_close(functional.hvp(scalar, INPUTS, INPUTS)[1], times(HESSIAN, INPUTS))
    assert_close(functional.vhp(scalar, INPUTS, INPUTS)[1], times(HESSIAN, INPUTS))
    cotangents = tensors((np.array([1.0, 0.0]), np.array(2.0)))
    expected = tuple(first[0] + 2 * second for first, second in zip(*JACOBIAN, strict=True))
    assert_close(functional.vjp(pair, INPUTS, cotangents)[1], expected)


@pytest.mark.parametrize("options", [{}, {"vectorize": True, "strategy": "forward-mode"}])
def test_only_create_graph_makes_a_jacobian_differentiable(options):
    a = crenel.tensor(A, requires_grad=True)
    assert not functional.jacobian(crenel.sin, a, **options).requires_grad
    functional.jacobian(crenel.sin, a, create_graph=True, **options).sum().backward()
    assert_close(a.grad, crenel.tensor(-np.sin(A)))


def test_strict_refuses_an_output_that_ignores_an_input():
    with pytest.raises(RuntimeError, match="strict=False"):
        functional.jacobian(pair, INPUTS, strict=True)
    with pytest.raises(RuntimeError, match="v must have the shapes"):
        functional.jvp(pair, INPUTS, INPUTS[::-1])


@pytest.mark.parametrize("jacobian", [func.jacrev, func.jacfwd])
def test_jacobians_keep_trees_and_pass_aux_through(jacobian):
    def f(named):
        return {"y": named["a"] * 3}, named["a"] + 1

    result, aux = jacobian(f, has_aux=True)({"a": INPUTS[0]})
    assert_close(result, {"y": {"a": crenel.tensor(3 * np.eye(3))}})
    assert_close(aux, INPUTS[0] + 1)
    assert jacobian(crenel.sin)(crenel.zeros(0, 2)).shape == (0, 2, 0, 2)


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_chunks_of_vmap_draw_as_one_batch_would(randomness):
    noise = func.vmap(lambda x: x + crenel.rand(()), randomness=randomness, chunk_size=2)
    assert len(set(noise(crenel.zeros(5)).tolist())) == (1 if randomness == "same" else 5)


def test_an_ensemble_maps_over_stacked_parameters_and_leaves_the_module_alone():
    models = [nn.Sequential(nn.Linear(3, 2), nn.GELU()) for _ in range(3)]
    parameters, buffers = func.stack_module_state(models)
    x, weight = crenel.randn(4, 3), models[0][0].weight

    outputs = func.vmap(lambda p: func.functional_call(models[0], (p, buffers), x))(parameters)
    outputs.sum().backward()

    assert models[0][0].weight is weight
    assert weight.grad is None
    for model, output, gradient in zip(models, outputs, parameters["0.weight"].grad, strict=True):
        assert_close(output, model(x))
        assert_close(gradient, crenel.autograd.grad(model(x).sum(), model[0].weight)[0])


def test_functional_call_follows_tied_weights_and_checks_names():
    model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False))
    model[1].weight = model[0].weight
    three, x = crenel.full((1, 1), 3.0), crenel.ones(1)
    assert func.functional_call(model, {"0.weight": three}, x).item() == 9
    untied = func.functional_call(model, {"0.weight": three}, x, tie_weights=False)
    assert_close(untied, 3 * model[1].weight[0])
    with pytest.raises(ValueError, match="tied"):
        func.functional_call(model, {"0.weight": three, "1.weight": three + 1}, x)
    with pytest.raises(RuntimeError, match=r"missing \['0.weight', '1.weight'\]"):
        func.functional_call(model, {}, x, strict=True)
    with pytest.raises(AttributeError, match="wieght"):
        func.functional_call(model, {"0.weight": three, "0.wieght": three}, x)
    assert isinstance(model[0].weight, nn.Parameter)
