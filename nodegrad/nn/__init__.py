"""Networks made of `Value` nodes: layers, losses, optimizers, training and saving."""

from typing import TYPE_CHECKING

from nodegrad.nn.layers import MLP, Layer, Neuron
from nodegrad.nn.losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge,
    mse,
)
from nodegrad.nn.module import Module
from nodegrad.support.lazy import lazy_names

if TYPE_CHECKING:
    from nodegrad.nn.array_layers import RNN, Dropout, Embedding, Flatten, LayerNorm
    from nodegrad.nn.convolution import AvgPool2d, Conv2d, MaxPool2d
    from nodegrad.nn.optimizers import (
        SGD,
        AdaGrad,
        Adagrad,
        Adam,
        AdamW,
        Diverged,
        Optimizer,
        RMSProp,
        RMSprop,
    )
    from nodegrad.nn.saving import load, save
    from nodegrad.nn.sequential import Sequential
    from nodegrad.nn.training import History, fit
else:
    __getattr__, __dir__ = lazy_names(
        globals(),
        {
            "array_layers": "RNN Dropout Embedding Flatten LayerNorm",
            "convolution": "AvgPool2d Conv2d MaxPool2d",
            "sequential": "Sequential",
            "optimizers": "SGD AdaGrad Adagrad Adam AdamW Diverged Optimizer RMSProp RMSprop",
            "saving": "load save",
            "training": "History fit",
        },
    )

__all__ = [
    "MLP",
    "RNN",
    "SGD",
    "AdaGrad",
    "Adagrad",
    "Adam",
    "AdamW",
    "AvgPool2d",
    "Conv2d",
    "Diverged",
    "Dropout",
    "Embedding",
    "Flatten",
    "History",
    "Layer",
    "LayerNorm",
    "MaxPool2d",
    "Module",
    "Neuron",
    "Optimizer",
    "RMSProp",
    "RMSprop",
    "Sequential",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "fit",
    "hinge",
    "load",
    "mse",
    "save",
]  # fmt: skip
