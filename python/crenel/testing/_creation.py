from __future__ import annotations

import math
from collections.abc import Sequence

from crenel import _C, Tensor


def _integers(
    shape: Sequence[int], dtype: _C.dtype, low: float | None, high: float | None
) -> Tensor:
    least, most = (0, 1) if dtype is _C.bool else (_C.iinfo(dtype).min, _C.iinfo(dtype).max)
    first = math.ceil(max(-9 if low is None else low, least))
    stop = math.ceil(min(10 if high is None else high, min(most + 1, 2**63 - 1)))
    return _C.randint(first, stop, shape).to(dtype)


def _reals(shape: Sequence[int], dtype: _C.dtype, low: float | None, high: float | None) -> Tensor:
    # Half the range on each side, so that the width of the interval is finite.
    bound = _C.finfo(dtype).max / 2
    first, stop = max(-9 if low is None else low, -bound), min(9 if high is None else high, bound)
    return _C.empty(shape, dtype=dtype).uniform_(first, stop)


def make_tensor(
    *shape: int | Sequence[int],
    dtype: _C.dtype,
    device: _C.device | str = "cpu",
    low: float | None = None,
    high: float | None = None,
    requires_grad: bool = False,
    noncontiguous: bool = False,
    exclude_zero: bool = False,
    memory_format: _C.memory_format | None = None,
) -> Tensor:
    """Return a tensor of uniform values from `low` up to `high`, by default about -9 to 9."""
    sizes = [n for part in shape for n in (part if isinstance(part, Sequence) else [part])]
    if any(math.isnan(x) for x in (low or 0, high or 0)) or (
        low is not None and high is not None and low >= high
    ):
        raise ValueError(f"make_tensor: low must be less than high, but they are {low} and {high}.")
    if noncontiguous and memory_format is not None:
        raise ValueError("make_tensor: give noncontiguous or memory_format, and not both.")
    is_inexact = dtype.is_floating_point or dtype.is_complex
    if requires_grad and not is_inexact:
        raise ValueError(f"make_tensor: a tensor of {dtype} cannot require grad.")

    result = (_reals if is_inexact else _integers)(sizes, dtype, low, high).to(device)
    if exclude_zero:
        result = result.masked_fill(result == 0, _C.finfo(dtype).tiny if is_inexact else 1)
    if noncontiguous and result.numel() > 1:
        result = _C.stack([result, result], -1)[..., 0]
    elif memory_format is not None:
        result = result.clone(memory_format=memory_format)
    return result.detach().requires_grad_(requires_grad)
