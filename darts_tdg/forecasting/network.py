"""A Darts network that takes prompts."""

import copy
from contextlib import nullcontext
from typing import Any

from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput, PLModuleOutput
from torch import Tensor

from darts_tdg.forecasting.backbones import Backbone
from darts_tdg.forecasting.windows import PeriodBatch
from darts_tdg.prompting.sites import Prompt
from darts_tdg.prompting.task import Promptable


class PromptedNetwork(Promptable):
    def __init__(self, base: Any, backbone: Backbone) -> None:
        super().__init__()
        self.base, self.backbone = base, backbone
        self.sites = backbone.sites(base)
        self.criterion = copy.deepcopy(base.criterion)
        if self.takes_weights and base.likelihood is None:
            self.criterion.reduction = "none"

    @property
    def takes_weights(self) -> bool:
        return self.base.likelihood is not None or hasattr(self.criterion, "reduction")

    def forward(self, x_in: PLModuleInput, prompt: Prompt) -> PLModuleOutput:
        """Without a prompt, this is the base's own call and gives its exact output."""
        prompted = prompt.tokens is not None or prompt.modulation is not None
        fast_path = self.backbone.fast_path(self.base) if prompted else nullcontext()
        with self.sites.applied(self.base, prompt), fast_path:
            return self.base(x_in)

    def loss(self, batch: PeriodBatch, prompt: Prompt) -> Tensor:
        return self.score(self(batch.to_module_input(ModuleStage.VALIDATE), prompt), batch)

    def score(self, output: PLModuleOutput, batch: PeriodBatch) -> Tensor:
        if self.takes_weights:
            return self.base._compute_loss(output, batch.future_target, self.criterion, batch.sample_weight)
        # A loss that always averages cannot be weighted, so it is shown the real labels alone.
        real = batch.sample_weight > 0
        prediction, target = output.prediction.squeeze(-1), batch.future_target
        if not real.all():
            prediction, target = prediction[real].view(1, -1, 1), target[real].view(1, -1, 1)
        return self.criterion(prediction, target)
