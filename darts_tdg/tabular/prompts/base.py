"""What the two prompted estimators share: the choice of their base, and how each kind is fitted."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from darts_tdg.prompting.data import Budget, Samples, TrainingData
from darts_tdg.prompting.methods import Method, unpack_prompts
from darts_tdg.prompting.prompts import MIN_PERIODS
from darts_tdg.prompting.sites import NO_PROMPT
from darts_tdg.prompting.training import seeded
from darts_tdg.tabular import bases
from darts_tdg.tabular.bases import EstimatorBase, TreeBase
from darts_tdg.tabular.data import hold_out, labels_of, resampled, source_of
from darts_tdg.tabular.estimator import DomainEstimator, TrainingSet
from darts_tdg.tabular.features import ColumnEncoder, Features, Table
from darts_tdg.tabular.heads import KINDS
from darts_tdg.tabular.losses import Loss
from darts_tdg.tabular.model import HeadSettings, TableModel, outputs_of
from darts_tdg.tabular.prompts.model import PromptedTableModel
from darts_tdg.tabular.prompts.network import TableNetwork
from darts_tdg.tabular.training import NetworkMixin

BACKBONES = ("mlp", "transformer")
BATCH_SIZE = 256
PASSES, LEAST_STEPS = 20, 400
PROMPT_STEPS = 600
# Weight decay is strong up to this many rows. Held-out rows resemble their neighbours, so stopping on them is too late.
DECAY_ROWS = 10_000


class TemporalPromptEstimator(NetworkMixin, DomainEstimator):
    """The base class of `TemporalPromptClassifier` and `TemporalPromptRegressor`."""

    method: str
    base: Any
    backbone: str | None
    generic_prompt: bool
    temporal_prompt: bool
    sequential: bool
    prompt_steps: int
    _model_class = PromptedTableModel
    _method = "temporal prompting"
    _least_domains = MIN_PERIODS

    @property
    def base_(self) -> Any:
        """The fitted copy of `base`."""
        check_is_fitted(self)
        if not isinstance(base := self._state.model.base, EstimatorBase):
            raise AttributeError("There is a `base_` only where a `base` was passed.")
        return base.estimator

    def _check_parameters(self) -> None:
        self._check_training_parameters()
        self._prompt_method()
        if self.backbone not in (*BACKBONES, None):
            raise ValueError(f"Unknown `backbone` {self.backbone!r}. Expected one of {list(BACKBONES)}.")
        if self.base is None:
            return
        bases.check_base(self.base, is_classifier(self))
        if self.backbone is not None:
            raise ValueError("Pass `base` or `backbone`, not both: a backbone is a network in place of the base.")
        if self.method == "paper":
            raise ValueError("`method='paper'` puts tokens into a network, so it takes a `backbone`, and no `base`.")

    def _prompt_method(self) -> Method:
        return Method(self.method, self.generic_prompt, self.temporal_prompt, self.sequential, self.prompt_steps)

    @property
    def _has_prompts(self) -> bool:
        return self.method != "none" and (self.generic_prompt or self.temporal_prompt)

    def _uses_network(self, rows: Samples) -> bool:
        images = not isinstance(source_of(rows).features, ColumnEncoder)
        return self.base is None and (self.backbone is not None or self.method == "paper" or images)

    def _needed_domains(self, rows: Samples) -> int:
        if not self._has_prompts:
            return 0
        return super()._needed_domains(rows) if self._uses_network(rows) else 2

    def _head_settings(self, data: TrainingSet) -> HeadSettings:
        switches = {
            kind: self.generic_prompt if kind in ("generic", "shrinking") else self.temporal_prompt for kind in KINDS
        }
        return replace(super()._head_settings(data), without=tuple(kind for kind, on in switches.items() if not on))

    def _fit_features(self, table: Table) -> Features:
        if self.base is not None and isinstance(table, pd.DataFrame):
            return ColumnEncoder.fit(table, strict=False)
        return super()._fit_features(table)

    def _base_table(self, whole: Table, table: Table) -> Table:
        """A base that was fitted with the domain column among its features goes on reading it."""
        return whole if bases.is_fitted(self.base) and bases.reads_all(self.base, whole) else table

    def _fit_model(self, data: TrainingSet) -> TableModel:
        if not self._uses_network(data.samples):
            return self._fit_with_heads(data)
        if self._has_prompts:
            return super()._fit_model(data)
        return TableModel(self._fit_pair(replace(data, samples=resampled(data.samples), sources=[]), self._seed())[0])

    def _fit_with_heads(self, data: TrainingSet) -> TableModel:
        """The heads and the mix learn from each domain in turn, by the outputs of a copy that has not seen it."""
        samples, seed = data.samples, self._seed()
        given = EstimatorBase(self.base, data.target, data.as_frame)

        def trained(rows: Samples) -> Any:
            return TreeBase.fit(rows, self._loss, data.n_outputs, seed) if self.base is None else given.fitted(rows)

        frozen = bases.is_fitted(self.base)
        base = trained(samples) if self.base is None else given.frozen() if frozen else given.trained(samples)
        if not self._has_prompts:
            return TableModel(base)
        model = TableModel.mixed(base, None, self._head_settings(data))
        own = outputs_of(base, samples)
        if not data.sources:
            return model.with_heads(samples, own)
        loss = Loss(self._loss).in_units_of(own, labels_of(samples))
        outputs = bases.out_of_fold(samples, lambda rows, held: outputs_of(trained(rows), held), own, frozen, loss)
        if not (honest := ~np.isnan(outputs[:, 0])).any():
            return model.with_heads(samples, own)
        samples, outputs = samples.where(honest), outputs[honest]
        return model.with_heads(samples, outputs).learned(samples, outputs)

    def _fit_pair(self, data: TrainingSet, seed: int, pooled: bool = True) -> tuple[Any, Any]:
        """Train a network on the pooled rows, freeze it, and fit its prompts on the source domains."""
        with seeded(seed):
            network = TableNetwork(self.backbone or "mlp", data.shape, self.width, data.n_outputs, self._loss)
            train, _ = split = hold_out(data.samples)
            steps, decay = self._n_steps(len(train), BATCH_SIZE, PASSES, LEAST_STEPS), min(DECAY_ROWS / len(train), 1)
            self._train_pooled(network, lambda batch: network.loss(batch, NO_PROMPT), split, steps, BATCH_SIZE, decay)
            network.requires_grad_(False)
            method = self._fit_prompts(network, split, data) if data.sources else None
        network.double()  # in which a row's prediction does not depend on the batch that it comes in
        return PromptedTableModel(network, None, 0) if pooled else None, method

    def _fit_prompts(self, network: TableNetwork, split: tuple[Samples, Samples], data: TrainingSet) -> Any:
        periods = [own.periods[0] for own in data.sources]
        train, held_out, by_period = (part.where(np.isin(part.periods, periods)) for part in (*split, data.samples))
        prompt_data = TrainingData(train, held_out, by_period, data.per_year)
        prompts, _ = self._prompt_method().fit(network, prompt_data, self._runner(), Budget(batch_size=BATCH_SIZE))
        prompts = unpack_prompts(prompts.pack() if prompts else None, torch.float64)
        return PromptedTableModel(network, prompts, prompt_data.n_periods)
