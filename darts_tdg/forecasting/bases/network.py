"""A Darts network that takes prompts."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput, PLModuleOutput, TorchTrainingBatch
from darts.utils.likelihood_models import DirichletLikelihood, QuantileRegression
from torch import Tensor, nn

from darts_tdg.forecasting.bases.backbone import Backbone
from darts_tdg.forecasting.bases.shortcut import Shortcut
from darts_tdg.losses import loss_traits
from darts_tdg.prompting.prompts import Promptable
from darts_tdg.prompting.sites import NO_SITES, Prompt
from darts_tdg.units import location_outputs


@dataclass(slots=True)
class PeriodBatch(TorchTrainingBatch):
    """Darts' training batch, with the period of each window."""

    period: Tensor | None = None


class PromptedNetwork(Promptable):
    """The Lightning module `base` of a Darts model, with the sites that its `backbone` describes."""

    def __init__(self, base: Any, backbone: Backbone) -> None:
        super().__init__()
        self.base, self.backbone = base, backbone
        self.sites = backbone.sites(base) if backbone.sites else NO_SITES
        self.sites.check(base)
        self.shortcut = Shortcut(base.input_chunk_length, base.output_chunk_length, location_outputs(base.likelihood))
        self.loss_traits = loss_traits(None if base.likelihood else base.criterion, base.output_chunk_length)
        self.shortcut_size = self.shortcut.size if self.loss_traits.compares_values else 0
        self.takes_weights = self.loss_traits.weighs
        if self.takes_weights and base.likelihood is None:
            base.train_criterion.reduction = "none"

    @property
    def dtype(self) -> torch.dtype:
        """The number type of the weights."""
        return next(self.parameters()).dtype

    def forward(self, x_in: PLModuleInput, prompt: Prompt) -> PLModuleOutput:
        """The base's output with `prompt`. Without one it is the base's own, up to rounding."""
        own_call = x_in.stage is ModuleStage.TRAIN
        if self.backbone.shifted_training:
            x_in = x_in.replace(stage=ModuleStage.PREDICT)
        with (
            self.backbone.calling(self.base),
            self.sites.applied(self.base, prompt),
            nullcontext() if own_call else self.backbone.fast_path(self.base),
            _differentiable_rnns(self.base) if x_in.past_target.is_cuda and torch.is_grad_enabled() else nullcontext(),
        ):
            output = self.base(x_in)
        if prompt.shortcut is None:
            return output
        moved = self.shortcut.apply(output.prediction, x_in.past_target, prompt.shortcut)
        return output.replace(prediction=self.backbone.bounded(self.base, moved))

    def remembering(self) -> AbstractContextManager:
        return self.backbone.remembering(self.base)

    def outputs(self, batch: PeriodBatch, prompt: Prompt) -> Tensor:
        return self(batch.to_module_input(ModuleStage.VALIDATE), prompt).prediction

    def score(self, outputs: Tensor, batch: PeriodBatch, state: Any = None) -> Tensor:
        """`state` is whatever else the base returned, for those whose loss reads it."""
        target, weights, criterion = batch.future_target, batch.sample_weight, self.base.train_criterion
        if isinstance(self.base.likelihood, DirichletLikelihood):
            # It has one loss for all components of a step, and refuses filled values that do not add up to 1.
            weights = weights.amin(dim=-1)
            target = torch.where(weights[..., None] > 0, target, 1 / target.shape[-1])
        if self.takes_weights:
            return self.base._compute_loss(PLModuleOutput(outputs, state), target, criterion, weights)
        # A loss that always averages cannot be weighted, so it is shown no error where a label is not real.
        return criterion(torch.where(weights > 0, outputs.squeeze(-1), target), target)

    def loss_unit(self, typical_loss: float) -> float:
        # Of the losses that can be negative, those on logits or log rates are log-likelihoods too.
        if isinstance(self.base.likelihood, QuantileRegression | None) and self.loss_traits.compares_values:
            return super().loss_unit(typical_loss)
        return 0.5  # a log-likelihood has no zero; 1% off a squared error is 0.005 off a Gaussian one


@contextmanager
def _differentiable_rnns(network: nn.Module) -> Iterator[None]:
    """cuDNN gives gradients through an RNN only in training mode, which without dropout computes the same."""
    dropouts = {rnn: rnn.dropout for rnn in network.modules() if isinstance(rnn, nn.RNNBase) and not rnn.training}
    for rnn in dropouts:
        rnn.training, rnn.dropout = True, 0.0
    try:
        yield
    finally:
        for rnn, dropout in dropouts.items():
            rnn.training, rnn.dropout = False, dropout
