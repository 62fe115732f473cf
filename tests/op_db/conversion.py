"""Copies, changes of dtype, and writes."""

import numpy as np

import crenel
from op_db.entry import (
    Call,
    Op,
    Raises,
    always,
    floats,
    longs,
    on_a_copy,
    unless_destination_is_batched,
)
from op_db.pointwise import SHAPES, each_shape
from tensor_checks import COMPLEX, INEXACT

CASTS = {
    "bool": crenel.bool,
    "byte": crenel.uint8,
    "char": crenel.int8,
    "short": crenel.int16,
    "int": crenel.int32,
    "long": crenel.int64,
    "half": crenel.float16,
    "bfloat16": crenel.bfloat16,
    "float": crenel.float32,
    "double": crenel.float64,
    "cfloat": crenel.complex64,
    "cdouble": crenel.complex128,
}


def unchanged(x, *args, **options):
    return x


def cast(method, dtype):
    def unrounded(x):
        return x.cdouble() if dtype in COMPLEX else x.double()

    # Rounding would drown a finite difference.
    like = unrounded if dtype in INEXACT else None
    return Op(
        f"Tensor.{method}",
        lambda x: x if dtype in (*COMPLEX, crenel.bool) else x.real,
        lambda make: [Call(make(*shape, low=0)) for shape in SHAPES],
        result=always(dtype),
        view=lambda x: x.dtype == dtype,
        reverse_like=like,
        forward_like=like,
    )


def layouts(make):
    yield from each_shape(make)
    yield Call(make(2, 3, 2, 2), memory_format=crenel.channels_last)
    yield Call(make(1, 2, 2, 1, 2), memory_format=crenel.channels_last_3d)


def conversions(make):
    yield Call(make(3), make.dtype)
    yield Call(make(3), "cpu")
    yield Call(make(3), make(2))
    yield Call(make(3), copy=True)
    yield Call(make(2, 3), dtype=crenel.complex128)
    yield Call(make(2, 3, 2, 2), memory_format=crenel.channels_last)


def conversion_is_a_view(x, *target, dtype=None, copy=False, memory_format=None):
    return dtype in (None, x.dtype) and not copy and memory_format is None


def write(name, reference, samples, errors=()):
    return Op(
        name,
        reference,
        samples,
        errors=errors,
        through=on_a_copy,
        vmap_error=unless_destination_is_batched,
    )


def constant(name, **fields):
    like = crenel.zeros_like
    return Op(
        name, unchanged, each_shape, view=True, reverse_like=like, forward_like=like, **fields
    )


BAD_FORMAT = Raises(
    RuntimeError, "needs 4 dims", Call(floats(2), memory_format=crenel.channels_last)
)

OPS = [
    *(cast(method, dtype) for method, dtype in CASTS.items()),
    Op("Tensor.to", unchanged, conversions, view=conversion_is_a_view),
    Op(
        "Tensor.type_as",
        unchanged,
        lambda make: [Call(make(3), make(2).cdouble())],
        result=always(crenel.complex128),
        view=lambda x, other: x.dtype == other.dtype,
    ),
    Op("Tensor.cpu", unchanged, each_shape, view=True),
    Op("clone", unchanged, layouts, forms="method", errors=[BAD_FORMAT]),
    Op(
        "Tensor.contiguous",
        unchanged,
        layouts,
        view=lambda x, memory_format=None: memory_format is None,
        errors=[BAD_FORMAT],
    ),
    constant("detach", forms="method"),
    constant("Tensor.data"),
    write(
        "Tensor.copy_",
        lambda x, source: np.broadcast_to(source, x.shape),
        lambda make: [
            *(Call(make(*shape), make(*shape)) for shape in SHAPES),
            Call(make(2, 3), make(2, 1)),
            Call(make(2, 3), make.mask(3)),
        ],
        [Raises(RuntimeError, "cannot write shape", Call(floats(3), floats(2, 3)))],
    ),
    write(
        "Tensor.fill_",
        np.full_like,
        lambda make: [Call(make(*shape), value) for shape in SHAPES for value in (1, make())],
        [
            Raises(RuntimeError, "0-dim", Call(floats(3), floats(3))),
            Raises(RuntimeError, "does not fit", Call(longs(3).char(), 300)),
        ],
    ),
    write("Tensor.zero_", np.zeros_like, each_shape),
]
