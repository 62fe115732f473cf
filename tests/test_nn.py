"""Layers and initialisers, against NumPy."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crenel
from crenel import nn


@pytest.fixture(autouse=True)
def seed():
    crenel.manual_seed(0)


def array(tensor):
    return tensor.detach().numpy()


def randn(*shape):
    return crenel.randn(*shape, dtype=crenel.float64)


@pytest.mark.parametrize("bias", [True, False])
def test_linear_is_an_affine_map_with_its_gradients(bias):
    layer, x, cotangent = nn.Linear(4, 3, bias, dtype=crenel.float64), randn(5, 4), randn(5, 3)

    y = layer(x)
    y.backward(cotangent)

    assert_allclose(array(y), array(x) @ array(layer.weight).T + (array(layer.bias) if bias else 0))
    assert_allclose(array(layer.weight.grad), array(cotangent).T @ array(x))
    assert list(layer.state_dict()) == ["weight", "bias"][: 1 + bias]


def test_linear_starts_uniform_within_one_over_the_root_of_its_inputs():
    for values in map(array, nn.Linear(25, 2000).parameters()):
        assert 0.199 < np.abs(values).max() <= 0.2
        assert values.std() == pytest.approx(0.2 / math.sqrt(3), rel=0.05)


def test_linear_without_inputs_gives_zeros():
    assert nn.Linear(0, 2)(crenel.ones(1, 0)).tolist() == [[0, 0]]


def test_embedding_starts_normal_and_its_padding_row_stays_zero():
    layer = nn.Embedding(5, 1000, padding_idx=-2)
    table = array(layer.weight)

    rows = layer(crenel.tensor([1, 3, 1]))
    rows.sum().backward()

    assert layer.padding_idx == 3
    assert table[[0, 1, 2, 4]].std() == pytest.approx(1, rel=0.05)
    assert not table[3].any()
    assert_array_equal(array(rows), table[[1, 3, 1]])
    assert layer.weight.grad[:, 0].tolist() == [0, 2, 0, 0, 0]


def test_a_pretrained_embedding_keeps_its_rows_and_is_frozen():
    layer = nn.Embedding.from_pretrained(crenel.tensor([[1.0, 2.0], [3.0, 4.0]]), padding_idx=1)

    assert layer(crenel.tensor([1])).tolist() == [[3, 4]]
    assert not layer.weight.requires_grad


@pytest.mark.parametrize(
    ("options", "names"),
    [({}, ["weight", "bias"]), ({"bias": False}, ["weight"]), ({"elementwise_affine": False}, [])],
)
def test_layer_norm_starts_by_standardising_its_last_dims(options, names):
    layer, x = nn.LayerNorm([3, 4], eps=0.1, dtype=crenel.float64, **options), randn(2, 3, 4)

    centred = array(x) - array(x).mean((1, 2), keepdims=True)

    expected = centred / np.sqrt(centred.var((1, 2), keepdims=True) + 0.1)
    assert_allclose(array(layer(x)), expected)
    assert list(layer.state_dict()) == names


@pytest.mark.parametrize(
    ("layer", "formula"),
    [
        (nn.Identity(1, unused=2), lambda x: x),
        (nn.ReLU(), lambda x: max(x, 0)),
        (nn.GELU(), lambda x: x * (1 + math.erf(x / math.sqrt(2))) / 2),
        (
            nn.GELU("tanh"),
            lambda x: x * (1 + math.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2,
        ),
    ],
)
def test_activations_follow_their_formulas(layer, formula):
    x = randn(20)

    assert_allclose(array(layer(x)), [formula(value) for value in x.tolist()])


@pytest.mark.parametrize("layer", [nn.ReLU(inplace=True), nn.Dropout(1.0, inplace=True)])
def test_inplace_layers_overwrite_their_input(layer):
    x = -crenel.ones(3)

    assert layer(x) is x
    assert x.tolist() == [0, 0, 0]


def test_dropout_acts_only_while_training():
    layer, x = nn.Dropout(0.75), crenel.ones(10_000)

    dropped = array(layer(x))

    assert set(dropped) == {0, 4}
    assert dropped.mean() == pytest.approx(1, abs=0.07)
    assert_array_equal(array(layer.eval()(x)), 1)


def test_cross_entropy_loss_passes_on_every_option():
    logits, weight = randn(3, 4), randn(4).abs()
    loss = nn.CrossEntropyLoss(weight, ignore_index=2, reduction="none", label_smoothing=0.2)

    actual = loss(logits, crenel.tensor([3, 2, 0]))

    surprise = np.log(np.exp(array(logits)).sum(1, keepdims=True)) - array(logits)
    smoothed = 0.8 * np.eye(4)[[3, 2, 0]] + 0.2 / 4
    assert_allclose(array(actual), (smoothed * array(weight) * surprise).sum(1) * [1, 0, 1])


def test_mse_loss_passes_on_its_reduction():
    a, b = crenel.tensor([1.0, 2.0]), crenel.tensor([0.0, 5.0])

    assert [nn.MSELoss()(a, b).item(), nn.MSELoss(reduction="sum")(a, b).item()] == [5, 10]


def test_a_stack_of_layers_on_a_jagged_batch_matches_a_loop_over_its_components():
    double = {"dtype": crenel.float64}
    model = nn.Sequential(
        nn.Embedding(9, 4, **double),
        nn.LayerNorm(4, **double),
        nn.Linear(4, 3, **double),
        nn.GELU(),
    )
    samples = [crenel.tensor(ids, dtype=crenel.int64) for ids in ([1, 8, 1], [], [4])]

    batched = model(crenel.nested.nested_tensor(samples, layout=crenel.jagged)).sum()
    looped = sum(model(sample).sum() for sample in samples)

    parameters = list(model.parameters())
    gradients = (crenel.autograd.grad(loss, parameters) for loss in (batched, looped))
    for actual, expected in zip(*gradients, strict=True):
        assert_allclose(array(actual), array(expected), atol=1e-12)


@pytest.mark.parametrize(
    ("initialise", "deviation", "is_uniform"),
    [
        (lambda w: nn.init.uniform_(w, -3, 3), math.sqrt(3), True),
        (lambda w: nn.init.normal_(w, std=3), 3, False),
        (lambda w: nn.init.xavier_uniform_(w, gain=2), 2 * math.sqrt(2 / 1000), True),
        (nn.init.xavier_normal_, math.sqrt(2 / 1000), False),
        (nn.init.kaiming_uniform_, math.sqrt(2 / 200), True),
        (lambda w: nn.init.kaiming_uniform_(w, a=3), math.sqrt(2 / 10 / 200), True),
        (lambda w: nn.init.kaiming_normal_(w, 0, "fan_out", "tanh"), 5 / 3 / math.sqrt(800), False),
    ],
)
def test_initialisers_draw_with_the_stated_deviation(initialise, deviation, is_uniform):
    weight = nn.Parameter(crenel.empty(200, 50, 4))  # A fan in of 200, and a fan out of 800.

    assert initialise(weight) is weight

    values = array(weight) / deviation
    assert (values.mean(), values.std()) == pytest.approx((0, 1), abs=0.02)
    assert (np.abs(values).max() < 1.733) == is_uniform
    assert weight.is_leaf


def test_constant_initialisers_fill_a_parameter():
    weight = nn.Parameter(crenel.empty(2))

    assert nn.init.constant_(weight, 2.5).tolist() == [2.5, 2.5]
    assert nn.init.ones_(weight).tolist() == [1, 1]
    assert nn.init.zeros_(weight).tolist() == [0, 0]


def test_gains_suit_their_nonlinearities():
    gains = map(nn.init.calculate_gain, ["conv2d", "relu", "selu", "leaky_relu"])

    assert list(gains) == pytest.approx([1, math.sqrt(2), 0.75, math.sqrt(2 / 1.0001)])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.init.xavier_normal_(crenel.empty(3)), "xavier_normal_: .*at least 2 dims"),
        (lambda: nn.init.kaiming_normal_(crenel.empty(3, 3), mode="fan"), "but got 'fan'"),
        (lambda: nn.init.calculate_gain("swish"), "unknown nonlinearity 'swish'"),
        (lambda: nn.Dropout(1.5), "between 0 and 1, but got 1.5"),
        (lambda: nn.Embedding(3, 2, padding_idx=3), "padding_idx 3 is outside a table of 3 rows"),
        (lambda: nn.Embedding.from_pretrained(crenel.ones(3)), "must have 2 dims"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
