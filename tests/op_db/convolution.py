"""Convolutions, and the ops that move blocks of an image into its channels."""

import numpy as np

from op_db.entry import Call, Op, Raises, floats
from tensor_checks import NUMBERS


def per_dim(value, rank):
    return np.broadcast_to(value, rank)


def met_by(tap, counts, stride, dilation):
    """The index of what one tap meets in the padded input, over all the windows."""
    starts = np.array(tap) * dilation
    return (..., *map(slice, starts, starts + (np.array(counts) - 1) * stride + 1, stride))


def padded(x, before, after):
    return np.pad(x, [(0, 0)] * (x.ndim - len(before)) + list(zip(before, after, strict=True)))


def cropped(x, padding):
    return x[(..., *map(slice, padding, x.shape[-len(padding) :] - padding))]


def whole_weight(weight, groups):
    """The block-diagonal weight that does the same with one group."""
    rows, columns = len(weight) // groups, weight.shape[1]
    whole = np.zeros((len(weight), columns * groups, *weight.shape[2:]), weight.dtype)
    for g in range(groups):
        own = slice(g * rows, (g + 1) * rows)
        whole[own, g * columns : (g + 1) * columns] = weight[own]
    return whole


def mixed(matrix, x, rank):
    """Multiplies the channels."""
    return np.moveaxis(np.moveaxis(x, -rank - 1, -1) @ matrix.T, -1, -rank - 1)


def with_bias(y, bias, rank):
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


def conv(x, weight, bias=None, stride=1, padding=0, dilation=1, groups=1):
    rank = weight.ndim - 2
    stride, dilation = per_dim(stride, rank), per_dim(dilation, rank)
    reach = (np.array(weight.shape[2:]) - 1) * dilation
    total = reach if padding == "same" else 2 * per_dim(0 if padding == "valid" else padding, rank)
    x = padded(x, total // 2, total - total // 2)
    counts = (x.shape[-rank:] - reach - 1) // stride + 1
    whole = whole_weight(weight, groups)
    terms = (
        mixed(whole[(..., *tap)], x[met_by(tap, counts, stride, dilation)], rank)
        for tap in np.ndindex(weight.shape[2:])
    )
    return with_bias(sum(terms), bias, rank)


def conv_transpose(
    x, weight, bias=None, stride=1, padding=0, output_padding=0, groups=1, dilation=1
):
    rank = weight.ndim - 2
    stride, dilation = per_dim(stride, rank), per_dim(dilation, rank)
    counts = np.array(x.shape[-rank:])
    sizes = (counts - 1) * stride + (np.array(weight.shape[2:]) - 1) * dilation + 1 + output_padding
    whole = whole_weight(weight, groups)
    y = np.zeros((*x.shape[: -rank - 1], whole.shape[1], *sizes), x.dtype)
    for tap in np.ndindex(weight.shape[2:]):
        y[met_by(tap, counts, stride, dilation)] += mixed(whole[(..., *tap)].T, x, rank)
    return with_bias(cropped(y, per_dim(padding, rank)), bias, rank)


def convolutions(rank):
    sizes, taps = (2, 2, 4)[-rank:], (1, 2, 2)[-rank:]

    def samples(make):
        def small(*shape):
            return make(*shape, low=-1, high=1)

        options = {"stride": (2, 1, 2)[-rank:], "padding": (1, 0, 2)[-rank:], "groups": 2}
        yield Call(small(2, 2, *sizes), small(4, 1, *taps), small(4), **options)
        yield Call(small(2, *sizes), small(1, 2, *taps), dilation=(1, 1, 3)[-rank:], padding="same")
        if rank == 1:
            yield Call(small(2, 2, 4), small(3, 2, 2), small(3), padding="valid")
            yield Call(small(0, 2, 4), small(3, 2, 2), small(3))
            yield Call(small(2, 0, 4), small(3, 0, 2), small(3))

    return samples


def transposed_convolutions(rank):
    sizes, taps = (1, 2, 3)[-rank:], (2, 1, 3)[-rank:]

    def samples(make):
        def small(*shape):
            return make(*shape, low=-1, high=1)

        padding = (0, 0, 1)[-rank:]
        yield Call(small(2, 2, *sizes), small(2, 2, *taps), small(4), 2, padding, padding, 2)
        if rank == 1:
            yield Call(small(2, 3), small(2, 3, 2), small(3), stride=4, dilation=2)
            yield Call(small(1, 2, 3), small(2, 1, 3), stride=2, dilation=3, output_padding=2)
            yield Call(small(0, 2, 3), small(2, 3, 2), small(3))

    return samples


def convolution_errors(rank, transposed):
    x, weight = floats(1, 2, *[3] * rank), floats(2, 2, *[2] * rank)
    calls = {
        f"must have {rank + 2} dims, or": Call(x[0, 0], weight),
        "the weight must have": Call(x, weight[0]),
        "takes 2 channels": Call(x[:, :1], weight),
        "the bias must have shape": Call(x, weight, floats(3)),
        "the bias is float64": Call(x, weight, floats(2).double()),
        "groups must be positive": Call(x, weight, groups=0),
        "stride must be at least 1": Call(x, weight, stride=0),
        "padding must be at least 0": Call(x, weight, padding=-1),
        "one for each": Call(x, weight, dilation=[1] * 4),
        "too large": Call(x, weight, padding=2**62),
        "reach too far": Call(x, weight, dilation=2**58),
    }
    if transposed:
        calls["must be less than the stride"] = Call(x, weight, output_padding=1)
        calls["leaves nothing"] = Call(x, weight, padding=2)
    else:
        calls["does not fit"] = Call(x, weight, dilation=3)
        calls["needs a stride of 1"] = Call(x, weight, stride=2, padding="same")
        calls["not 'full'"] = Call(x, weight, padding="full")
    return [Raises(RuntimeError, fragment, call) for fragment, call in calls.items()]


def block_layout(sizes, kernel_size, dilation, padding, stride):
    taps, dilation, padding, stride = (
        per_dim(value, 2) for value in (kernel_size, dilation, padding, stride)
    )
    counts = (sizes + 2 * padding - (taps - 1) * dilation - 1) // stride + 1
    return padding, counts, [met_by(tap, counts, stride, dilation) for tap in np.ndindex(*taps)]


def unfold(x, kernel_size, dilation=1, padding=0, stride=1):
    padding, counts, places = block_layout(x.shape[-2:], kernel_size, dilation, padding, stride)
    blocks = np.stack([padded(x, padding, padding)[place] for place in places], -3)
    return blocks.reshape(*x.shape[:-3], x.shape[-3] * len(places), counts.prod())


def fold(x, output_size, kernel_size, dilation=1, padding=0, stride=1):
    sizes = per_dim(output_size, 2)
    padding, counts, places = block_layout(sizes, kernel_size, dilation, padding, stride)
    lead = (*x.shape[:-2], x.shape[-2] // len(places))
    image = np.zeros((*lead, *(sizes + 2 * padding)), x.dtype)
    for tap, place in enumerate(places):
        image[place] += x[..., tap :: len(places), :].reshape(*lead, *counts)
    return cropped(image, padding)


def pixel_shuffle(x, r):
    *lead, channels, height, width = x.shape
    y = np.empty((*lead, channels // r**2, height * r, width * r), x.dtype)
    for i, j in np.ndindex(r, r):
        y[..., i::r, j::r] = x[..., i * r + j :: r * r, :, :]
    return y


def pixel_unshuffle(x, r):
    *lead, channels, height, width = x.shape
    y = np.empty((*lead, channels * r**2, height // r, width // r), x.dtype)
    for i, j in np.ndindex(r, r):
        y[..., i * r + j :: r * r, :, :] = x[..., i::r, j::r]
    return y


def in_both_scopes(name, reference, samples, **options):
    """`nn.functional` has the very same function, so there one sample will do."""
    first = Op(f"nn.functional.{name}", reference, lambda make: [*samples(make)][:1], **options)
    return [Op(name, reference, samples, **options), first]


OPS = [
    *(
        op
        for rank in (1, 2, 3)
        for name, reference, samples in [
            ("conv", conv, convolutions),
            ("conv_transpose", conv_transpose, transposed_convolutions),
        ]
        for op in in_both_scopes(
            f"{name}{rank}d",
            reference,
            samples(rank),
            dtypes=NUMBERS,
            errors=convolution_errors(rank, reference is conv_transpose),
        )
    ),
    Op(
        "nn.functional.unfold",
        unfold,
        lambda make: [
            Call(make(2, 2, 3, 3), 2),
            Call(make(2, 3, 4), (1, 2), dilation=(1, 2), padding=(0, 1), stride=(2, 1)),
            Call(make(0, 2, 3, 3), 2, padding=1),
        ],
        errors=[
            Raises(RuntimeError, "does not fit", Call(floats(1, 2, 2), 3)),
            Raises(RuntimeError, "must have 4 dims", Call(floats(2, 2), 1)),
        ],
    ),
    Op(
        "nn.functional.fold",
        fold,
        lambda make: [
            Call(make(2, 4, 4), 3, 2),
            Call(make(4, 8), (3, 4), (1, 2), dilation=(1, 2), padding=(0, 1), stride=(2, 1)),
            Call(make(0, 4, 4), 3, 2),
        ],
        errors=[
            Raises(RuntimeError, "a multiple of 4 rows", Call(floats(3, 4), 3, 2)),
            Raises(RuntimeError, "a column for each", Call(floats(4, 5), 3, 2)),
        ],
    ),
    *in_both_scopes(
        "pixel_shuffle",
        pixel_shuffle,
        lambda make: [Call(make(2, 8, 1, 2), 2), Call(make(2, 1, 2), 1), Call(make(0, 2, 1), 3)],
        errors=[
            Raises(RuntimeError, "multiple of the square", Call(floats(2, 1, 1), 2)),
            Raises(RuntimeError, "must be positive", Call(floats(2, 1, 1), 0)),
            Raises(RuntimeError, "overflows", Call(floats(2, 1, 1), 2**32)),
        ],
    ),
    *in_both_scopes(
        "pixel_unshuffle",
        pixel_unshuffle,
        lambda make: [Call(make(2, 2, 2, 4), 2), Call(make(2, 1, 2), 1), Call(make(1, 0, 3), 3)],
        errors=[
            Raises(RuntimeError, "multiples of the factor", Call(floats(1, 2, 3), 2)),
            Raises(RuntimeError, "channels, height and width", Call(floats(2, 2), 2)),
        ],
    ),
]
