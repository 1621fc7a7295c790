"""A Darts network that takes prompts."""

import copy
from contextlib import nullcontext
from typing import Any

from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput, PLModuleOutput
from darts.utils.likelihood_models import QuantileRegression
from torch import Tensor

from darts_tdg.forecasting.backbones import Backbone
from darts_tdg.forecasting.units import location_outputs
from darts_tdg.forecasting.windows import PeriodBatch
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import Promptable

MAX_SHORTCUT_SIZE = 20_000


class PromptedNetwork(Promptable):
    """Its shortcut is a linear map from the latest target values, less their mean, to a change in the forecast."""

    def __init__(self, base: Any, backbone: Backbone) -> None:
        super().__init__()
        self.base, self.backbone = base, backbone
        self.sites = backbone.sites(base)
        self._locations = location_outputs(base.likelihood)
        self._shortcut_steps = max(min(base.input_chunk_length, MAX_SHORTCUT_SIZE // base.output_chunk_length), 1)
        self.shortcut_size = self._shortcut_steps * base.output_chunk_length if any(self._locations) else 0
        self.criterion = copy.deepcopy(base.criterion)
        if self.takes_weights and base.likelihood is None:
            self.criterion.reduction = "none"

    @property
    def takes_weights(self) -> bool:
        return self.base.likelihood is not None or hasattr(self.criterion, "reduction")

    def forward(self, x_in: PLModuleInput, prompt: Prompt) -> PLModuleOutput:
        """Without a prompt, a forecast is the base's own call and gives its exact output."""
        own_call = x_in.stage is ModuleStage.TRAIN or (x_in.stage is ModuleStage.PREDICT and prompt.is_empty)
        with self.sites.applied(self.base, prompt), nullcontext() if own_call else self.backbone.fast_path(self.base):
            output = self.base(x_in)
        if prompt.shortcut is None:
            return output
        recent = x_in.past_target[:, -self._shortcut_steps :]
        weights = prompt.shortcut.view(len(recent), -1, self._shortcut_steps)
        correction = weights @ (recent - recent.mean(dim=1, keepdim=True))
        locations = correction.new_tensor(self._locations)
        return output.replace(prediction=output.prediction + correction[..., None] * locations)

    def outputs(self, batch: PeriodBatch, prompt: Prompt) -> Tensor:
        return self(batch.to_module_input(ModuleStage.VALIDATE), prompt).prediction

    def score(self, outputs: Tensor, batch: PeriodBatch) -> Tensor:
        if self.takes_weights:
            output = PLModuleOutput(outputs)
            return self.base._compute_loss(output, batch.future_target, self.criterion, batch.sample_weight)
        # A loss that always averages cannot be weighted, so it is shown the real labels alone.
        real = batch.sample_weight > 0
        prediction, target = outputs.squeeze(-1), batch.future_target
        if not real.all():
            prediction, target = prediction[real].view(1, -1, 1), target[real].view(1, -1, 1)
        return self.criterion(prediction, target)

    def loss_unit(self, typical_loss: float) -> float:
        if self.base.likelihood is None or isinstance(self.base.likelihood, QuantileRegression):
            return super().loss_unit(typical_loss)
        return 0.5  # a log-likelihood has no zero; 1% off a squared error is 0.005 off a Gaussian one
