"""One entry for each public op. To add an op, add an `Op` to its family's `OPS`.

The generic tests in test_ops.py and test_op_transforms.py take every entry through every mode.
"""

from op_db import (
    attention,
    bags,
    contractions,
    conversion,
    convolution,
    diagonals,
    elementary,
    elementwise_losses,
    factories,
    indexing,
    layers,
    losses,
    matmul,
    norms,
    order,
    pointwise,
    pooling,
    rearranging,
    reduce,
    resizing,
    samplers,
    search,
    statistics,
    views,
)

FAMILIES = (
    attention,
    bags,
    contractions,
    conversion,
    convolution,
    diagonals,
    elementary,
    elementwise_losses,
    factories,
    indexing,
    layers,
    losses,
    matmul,
    norms,
    order,
    pointwise,
    pooling,
    rearranging,
    reduce,
    resizing,
    samplers,
    statistics,
    search,
    views,
)
OPS = [op for family in FAMILIES for op in family.OPS]
