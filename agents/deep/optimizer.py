"""Adam (Kingma and Ba, 2015) on a flat parameter vector. This is the only module that calls a private torch API."""

from itertools import chain

import torch
from torch import Tensor

from qscope.agents.common.policy import Arrays
from qscope.core.mdp import Array

from .networks import Parameters
from .torch_utils import isolate_torch

BETA1 = 0.9
EPSILON = 1e-8


class Adam:
    """Updates `parameters` in place. A loss must be computed from `trainable_parameters`, which share their memory."""

    @isolate_torch()
    def __init__(self, parameters: Parameters) -> None:
        self._vector = parameters.vector
        self._gradient = torch.zeros_like(self._vector)
        self._first_moment = torch.zeros_like(self._vector)
        self._second_moment = torch.zeros_like(self._vector)
        self._step = self._vector.new_zeros(())
        self.trainable_parameters = [
            [tensor.detach().requires_grad_() for tensor in tensors] for tensors in parameters.by_layer
        ]
        gradients = parameters.split_by_layer(self._gradient)
        for tensor, gradient in zip(chain(*self.trainable_parameters), chain(*gradients), strict=True):
            tensor.grad = gradient  # so that backward() accumulates directly into the flat gradient

    def minimize(self, loss: Tensor, learning_rate: float, beta2: float, step: int) -> None:
        """Take gradient step number `step` (from 1) on `loss`, with `learning_rate` and second-moment decay `beta2`."""
        self._gradient.zero_()
        loss.backward()
        # The kernel of torch.optim.Adam(fused=True). That class imports torch._dynamo, which takes over a second.
        torch._fused_adam_(
            [self._vector],
            [self._gradient],
            [self._first_moment],
            [self._second_moment],
            [],
            [self._step.fill_(step)],
            lr=learning_rate,
            beta1=BETA1,
            beta2=beta2,
            weight_decay=0.0,
            eps=EPSILON,
            amsgrad=False,
            maximize=False,
        )

    def get_gradient(self) -> Array:
        """Return a copy of the last step's gradient, as a flat array."""
        return self._gradient.cpu().numpy().copy()

    def _get_moments(self) -> dict[str, Tensor]:
        return {"adam_mean": self._first_moment, "adam_square": self._second_moment}

    def get_state(self) -> dict[str, Array]:
        """Return copies of the moment estimates, under their names in a save."""
        return {name: moment.cpu().numpy().copy() for name, moment in self._get_moments().items()}

    @isolate_torch()
    def set_state(self, state: Arrays) -> None:
        """Overwrite the moment estimates with those in `state`."""
        for name, moment in self._get_moments().items():
            moment.copy_(torch.from_numpy(state[name].copy()))
