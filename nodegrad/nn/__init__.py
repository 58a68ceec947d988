"""Networks made of `Value` nodes."""

from nodegrad.nn.layers import MLP, Layer, Neuron
from nodegrad.nn.module import Module

__all__ = ["MLP", "Layer", "Module", "Neuron"]
