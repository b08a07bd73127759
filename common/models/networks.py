"""The three torch models of Zhou et al., and their state as one flat vector."""

import math
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import torch
from torch import nn

from common.draws import uniforms
from common.settings import NetworkSettings
from common.values import Array

# These models are too small to gain from threads, and one thread gives the same sums in every process.
USUAL_THREADS = torch.get_num_threads()
torch.set_num_threads(1)


def _layers(settings: NetworkSettings, inputs: int, margins: int) -> list[nn.Module]:
    def norm(width: int) -> list[nn.Module]:
        return [nn.BatchNorm1d(width)] if settings.batch_norm else []

    if settings.name == "logistic":
        return [*norm(inputs), nn.Linear(inputs, margins)]
    layers: list[nn.Module] = []
    if settings.name == "mlp":
        for before, after in pairwise((inputs, *settings.hidden)):
            layers += [nn.Linear(before, after), *norm(after), nn.ReLU()]
        return [*layers, nn.Linear(settings.hidden[-1], margins)]
    for before, after in pairwise((1, *settings.hidden)):
        layers += [nn.Conv1d(before, after, kernel_size=3, padding=1), *norm(after), nn.ReLU()]
    return [nn.Unflatten(1, (1, inputs)), *layers, nn.Flatten(), nn.Linear(settings.hidden[-1] * inputs, margins)]


class Network:
    """A module whose parameters and running statistics are views of `vector`."""

    def __init__(self, settings: NetworkSettings, inputs: int, margins: int) -> None:
        with torch.random.fork_rng(devices=[]):  # Building a layer draws from the global generator.
            self.module = nn.Sequential(*_layers(settings, inputs, margins)).eval()
        # BatchNorm's integer count of batches is left out: with a fixed momentum nothing reads it.
        state = [
            (tensor, isinstance(layer, nn.BatchNorm1d))
            for layer in self.module
            for tensor in (*layer.parameters(), *layer.buffers())
            if tensor.is_floating_point()
        ]
        flat = torch.cat([tensor.detach().reshape(-1) for tensor, _ in state])
        sizes = [tensor.numel() for tensor, _ in state]
        for (tensor, _), part in zip(state, flat.split(sizes), strict=True):
            tensor.data = part.view_as(tensor)
        self.vector: Array = flat.numpy()
        self.is_norm: Array = np.repeat([is_norm for _, is_norm in state], sizes)
        self.is_learned: Array = np.repeat([tensor.requires_grad for tensor, _ in state], sizes)
        self.is_weight: Array = np.repeat([tensor.dim() > 1 for tensor, _ in state], sizes)
        """Neither a bias nor BatchNorm's."""
        self._parameters, self._normalises = list(self.module.parameters()), settings.batch_norm
        self.largest_share: Array = np.zeros_like(self.vector)
        """In the last gradient, for each dense hidden unit's weights: the largest weight of one patient's row."""
        shares = np.split(self.largest_share, np.cumsum(sizes)[:-1])
        views = {id(tensor): share.reshape(tensor.shape) for (tensor, _), share in zip(state, shares, strict=True)}
        self._dense: dict[nn.Module, tuple[Array, Array]] = {
            layer: (views[id(layer.weight)], views[id(layer.bias)])
            for layer in list(self.module)[:-1]
            if isinstance(layer, nn.Linear)
        }

    def draw_weights(self, seed: int) -> None:
        """Uniform within one over the root of a unit's inputs, as torch's are, but the same in any version of it."""
        for place, layer in enumerate(self.module):
            if isinstance(layer, nn.Linear | nn.Conv1d):
                bound = 1 / math.sqrt(layer.weight[0].numel())
                for name, tensor in layer.named_parameters():
                    drawn = (2 * uniforms(tensor.numel(), "weights", seed, place, name) - 1) * bound
                    tensor.data.copy_(torch.from_numpy(drawn).view_as(tensor))

    def predict_always(self, margins: Array) -> None:
        """A start with no random predictions to unlearn, which early stopping could otherwise keep."""
        weights, intercepts = self.module[-1].parameters()
        weights.data.zero_()
        intercepts.data.copy_(torch.from_numpy(margins))

    def recalibrate(self, shifts: Array, slope: float) -> None:
        weights, intercepts = (tensor.data.numpy() for tensor in self.module[-1].parameters())
        weights[:], intercepts[:] = slope * weights.astype(np.float64), shifts + slope * intercepts.astype(np.float64)

    def gradient(self, scaled: Array, by_margin: Callable[[Array], Array]) -> Array:
        """Shaped like `vector`, from the loss's gradient in the margins. BatchNorm's running statistics move."""
        # With a single patient there are no batch statistics, so the running ones serve.
        if normalising := self._normalises and len(scaled) > 1:
            self.module.train()
        values, hidden = torch.from_numpy(scaled), []
        for layer in self.module:
            values = layer(values)
            hidden += [values] * (layer in self._dense)
        seeds = torch.from_numpy(by_margin(values.detach().numpy()))
        parts = [part.numpy() for part in torch.autograd.grad(values, [*self._parameters, *hidden], seeds)]
        if normalising:
            self.module.eval()
        gradient = np.zeros_like(self.vector)
        gradient[self.is_learned] = np.concatenate([part.ravel() for part in parts[: len(self._parameters)]])
        for (weights, biases), by_unit in zip(self._dense.values(), parts[len(self._parameters) :], strict=True):
            weights.T[:] = biases[:] = np.abs(by_unit).max(axis=0)
        return gradient

    def margins(self, scaled: Array) -> Array:
        with torch.no_grad():
            return np.asarray(self.module(torch.from_numpy(scaled.astype(np.float32, copy=False))).numpy())
