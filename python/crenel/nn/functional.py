"""The functions behind the layers and losses of `crenel.nn`."""

from crenel._C import _functional, sigmoid, tanh

__all__ = [
    "cross_entropy",
    "dropout",
    "embedding",
    "gelu",
    "layer_norm",
    "linear",
    "log_softmax",
    "mse_loss",
    "nll_loss",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "softmax",
    "tanh",
]

cross_entropy = _functional.cross_entropy
dropout = _functional.dropout
embedding = _functional.embedding
gelu = _functional.gelu
layer_norm = _functional.layer_norm
linear = _functional.linear
log_softmax = _functional.log_softmax
mse_loss = _functional.mse_loss
nll_loss = _functional.nll_loss
relu = _functional.relu
scaled_dot_product_attention = _functional.scaled_dot_product_attention
softmax = _functional.softmax
