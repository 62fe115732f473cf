"""Initial values. Each function overwrites its tensor, recording no graph, and returns it.

Those named for Xavier and Kaiming take a weight laid out `[outputs, inputs, ...]`.
"""

from crenel import _C, Generator, Tensor

__all__ = [
    "calculate_gain",
    "constant_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The gain that suits `nonlinearity`. `param` is the slope of "leaky_relu" below zero."""
    return _C._calculate_gain(nonlinearity, param)


def constant_(tensor: Tensor, val: complex) -> Tensor:
    return _C._init_constant(tensor, val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def uniform_(
    tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None
) -> Tensor:
    return _C._init_uniform(tensor, a, b, generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    return _C._init_normal(tensor, mean, std, generator)


def xavier_uniform_(
    tensor: Tensor, gain: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Uniform, with a deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _C._init_xavier_uniform(tensor, gain, generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal, with a deviation of `gain * sqrt(2 / (fan_in + fan_out))`."""
    return _C._init_xavier_normal(tensor, gain, generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform, with a deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _C._init_kaiming_uniform(tensor, a, mode, nonlinearity, generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal, with a deviation of `calculate_gain(nonlinearity, a) / sqrt(fan)`."""
    return _C._init_kaiming_normal(tensor, a, mode, nonlinearity, generator)
