"""Optimizers. `foreach` and `fused` are speed hints that have no effect: a step is one C++ call."""

from crenel.optim.adam import Adam, AdamW
from crenel.optim.optimizer import Optimizer
from crenel.optim.sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]
