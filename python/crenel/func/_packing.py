"""Mapping over a regular dim of a jagged tensor, which is mapping over a dim of its values."""

from __future__ import annotations

from dataclasses import dataclass, replace

from crenel import Tensor
from crenel.nested import nested_tensor_from_jagged


@dataclass(frozen=True)
class Packing:
    """What a jagged tensor has besides its values."""

    offsets: Tensor
    lengths: Tensor | None
    ragged_dim: int

    @staticmethod
    def of(jagged: Tensor) -> Packing:
        ragged = [dim for dim, size in enumerate(jagged.shape) if not isinstance(size, int)]
        if len(ragged) != 1:
            raise NotImplementedError(
                f"vmap: a jagged argument or result of shape {tuple(jagged.shape)} has two ragged "
                "dims. Make and reduce it inside the mapped function."
            )
        return Packing(jagged.offsets(), jagged.lengths(), ragged[0])

    def around(self, values: Tensor) -> Tensor:
        return nested_tensor_from_jagged(values, self.offsets, self.lengths, self.ragged_dim)


def unpack_batch(jagged: Tensor, dim: int) -> tuple[Tensor, Packing]:
    """The values with the tensor's `dim` first, and the packing of one sample of them."""
    packing, dim = Packing.of(jagged), dim % jagged.dim()
    if dim in (0, packing.ragged_dim):
        raise NotImplementedError(
            f"vmap: cannot map over dim {dim} of a jagged tensor of shape {tuple(jagged.shape)}. "
            "Choose a dim other than its batch and ragged dims in in_dims."
        )
    ragged_dim = packing.ragged_dim - (dim < packing.ragged_dim)
    return jagged.values().movedim(dim - 1, 0), replace(packing, ragged_dim=ragged_dim)


def pack_batch(values: Tensor, packing: Packing, dim: int) -> Tensor:
    """Undo `unpack_batch`."""
    rank = values.dim() + 1
    if not -rank < dim < rank or dim == 0:
        raise ValueError(
            f"vmap: out_dims must be from 1 to {rank - 1} for a jagged result, whose own batch dim "
            f"stays first, but is {dim}."
        )
    dim %= rank
    ragged_dim = packing.ragged_dim + (dim <= packing.ragged_dim)
    return replace(packing, ragged_dim=ragged_dim).around(values.movedim(0, dim - 1))
