"""Fused attention against the same thing written by hand, at sizes that cross its tiles."""

import pytest

import crenel
from crenel.nn.functional import scaled_dot_product_attention as fused
from derivative_checks import check_all_derivatives, forward_derivative, reverse_derivative
from jagged_checks import Batch, pieces
from tensor_checks import Maker, assert_close, dtype_name

INFINITY = float("inf")


def by_hand(q, k, v, attn_mask=None, is_causal=False):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    if is_causal:
        attn_mask = crenel.arange(q.shape[-2])[:, None] >= crenel.arange(k.shape[-2])
    if attn_mask is not None:
        is_flags = attn_mask.dtype == crenel.bool
        scores = crenel.where(attn_mask, scores, -INFINITY) if is_flags else scores + attn_mask
    return scores.softmax(-1) @ v


def operands(queries, keys, width=16, value_width=16, dtype=crenel.float64):
    make = Maker(dtype)
    return [make(2, queries, width) / 2, make(2, keys, width) / 2, make(2, keys, value_width)]


def assert_same_with_derivatives(function, oracle, inputs, tolerance=1e-10):
    """The oracle runs in float64."""

    def compare(found, expected, point):
        wanted = expected(*(x.double() for x in point))
        assert_close(found(*point), [y.numpy() for y in wanted], tolerance=tolerance)

    compare(function, oracle, inputs)
    for derivative in (reverse_derivative, forward_derivative):
        found, point = derivative(function, inputs)
        compare(found, derivative(oracle, inputs)[0], point)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(
    "sizes",
    [(1, 1, 1, 1), (1, 300, 8, 8), (300, 1, 8, 8), (65, 129, 17, 5), (257, 257, 32, 33), (530, 70)],
)
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(crenel.float64, 1e-10), (crenel.float32, 1e-4)], ids=["64", "32"]
)
def test_fused_attention_matches_handwritten_attention(sizes, is_causal, dtype, tolerance):
    assert_same_with_derivatives(
        lambda *qkv: [fused(*qkv, is_causal=is_causal)],
        lambda *qkv: [by_hand(*qkv, is_causal=is_causal)],
        operands(*sizes, dtype=dtype),
        tolerance,
    )


@pytest.mark.parametrize("dtype", [crenel.float16, crenel.bfloat16], ids=dtype_name)
def test_halves_are_rounded_only_at_the_end(dtype):
    inputs = operands(70, 300, dtype=dtype)
    assert_close(fused(*inputs), by_hand(*(x.double() for x in inputs)).to(dtype))


@pytest.mark.parametrize("shape", [(140,), (70, 140), (2, 1, 140)])
def test_masks_and_biases_match_handwritten_attention(shape):
    make = Maker()
    mask, bias, inputs = make.mask(*shape), make(*shape), operands(70, 140)
    assert_same_with_derivatives(
        lambda *qkv: [fused(*qkv, mask)], lambda *qkv: [by_hand(*qkv, mask)], inputs
    )
    assert_same_with_derivatives(
        lambda *qkvb: [fused(*qkvb)], lambda *qkvb: [by_hand(*qkvb)], [*inputs, bias]
    )


@pytest.mark.parametrize("as_bias", [False, True])
def test_a_query_that_sees_no_key_gives_zeros_in_every_mode(as_bias):
    # Row 0 sees nothing, and row 1 nothing until the last tile.
    mask = crenel.arange(300) >= crenel.tensor([[300], [299], [0]])
    if as_bias:
        mask = crenel.where(mask, 0.0, -INFINITY).double()
    inputs = operands(3, 300, 4, 4)
    result = fused(*inputs, mask)
    assert_close(result[:, :2], crenel.stack([inputs[2][:, 0] * 0, inputs[2][:, -1]], 1))
    check_all_derivatives(lambda *qkv: fused(*qkv, mask), inputs)


def test_huge_scores_do_not_overflow():
    q, k, v = operands(5, 300)
    assert_close(fused(q * 1e4, k, v), by_hand(q * 1e4, k, v), tolerance=1e-9)


@pytest.mark.parametrize("is_causal", [False, True])
def test_long_and_short_jagged_components_do_not_see_each_other(is_causal):
    batch, make = Batch((1, 270, 0, 65, 3)), Maker()

    def at_once(*values):
        return pieces(
            fused(*(batch.jagged(x).transpose(1, 2) for x in values), is_causal=is_causal)
        )

    def one_by_one(*values):
        return [
            by_hand(*(x.transpose(0, 1) for x in qkv), is_causal=is_causal)
            for qkv in zip(*map(batch.components, values), strict=True)
        ]

    assert_same_with_derivatives(at_once, one_by_one, [batch.values(make, 2, 8) for _ in "qkv"])


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("sizes", [(3, 5, 2, 3), (70, 140, 2, 2)])
def test_every_derivative_uses_the_forward_dropout_mask(sizes, is_causal):
    def seeded(*qkv):
        crenel.manual_seed(1)
        return fused(*qkv, dropout_p=0.4, is_causal=is_causal)

    check_all_derivatives(seeded, operands(*sizes))


def test_dropout_with_grouped_heads_and_a_bias_has_the_right_derivatives():
    def seeded(*qkvb):
        crenel.manual_seed(1)
        return fused(*qkvb, dropout_p=0.4, enable_gqa=True)

    make = Maker()
    check_all_derivatives(seeded, [make(4, 3, 2), make(2, 5, 2), make(2, 5, 3), make(3, 5)])


@pytest.mark.parametrize("p", [0.25, 1.0])
def test_dropout_zeroes_a_share_of_the_weights_and_scales_the_rest(p):
    q, k, _ = operands(200, 150)
    identity = (crenel.arange(150)[:, None] == crenel.arange(150)).double()
    crenel.manual_seed(0)
    dropped = fused(q, k, identity, dropout_p=p)
    kept = dropped != 0
    assert kept.double().mean().item() == pytest.approx(1 - p, abs=0.01)
    assert_close(dropped * (1 - p), by_hand(q, k, identity) * kept)
    agreement = (kept[0] == kept[1]).double().mean().item()
    assert agreement == pytest.approx(p**2 + (1 - p) ** 2, abs=0.015)


@pytest.mark.parametrize("dtype", [crenel.float16, crenel.bfloat16], ids=dtype_name)
def test_a_float32_bias_is_not_rounded_to_a_half(dtype):
    zeros, values = crenel.zeros(2, 2, dtype=dtype), crenel.tensor([[0], [1]], dtype=dtype)
    bias = crenel.tensor([[4096.0, 4097.0], [-1e9, -1e9]])
    assert_close(fused(zeros, zeros, values, bias), bias.softmax(1)[:, 1:].to(dtype))
