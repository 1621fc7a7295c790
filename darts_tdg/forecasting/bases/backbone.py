"""The description of one architecture."""

import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

from torch import Tensor

from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.prompting.data import Budget
from darts_tdg.prompting.sites import Sites


@dataclass(frozen=True)
class Backbone:
    """The fields serve most architectures. One that needs more overrides the methods.

    Attributes
    ----------
    sites
        Finds the injection sites of a built network. Without it, no prompt enters the network.
    defaults
        Constructor arguments for a bare class.
    max_look_back
        The longest default `input_chunk_length`.
    training_steps
        The most batches that a bare class trains on. With none, it comes pretrained and is never trained.
    budget, token_budget
        What the prompt stages may spend; and those of the paper's method, if its tokens cost more.
    teacher_forced
        Whether the base trains on true earlier steps of the horizon, but predicts from its own.
    shifted_training
        Whether Darts trains it to output its whole input, shifted. Here it trains on the forecast steps alone.
    fast_path
        A context in which free-running calls give the same result sooner.
    takes_int8
        Whether it is a foundation model that is known to forecast as well with its wide layers in int8.
    """

    sites: Callable[[Any], Sites] | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    max_look_back: int = 336
    training_steps: int = 3000
    budget: Budget = field(default_factory=Budget)
    token_budget: Budget | None = None
    teacher_forced: bool = False
    shifted_training: bool = False
    fast_path: Callable[[Any], AbstractContextManager] = nullcontext
    takes_int8: bool = False

    @property
    def pretrained(self) -> bool:
        """Whether it comes with its weights, and is never trained."""
        return self.training_steps == 0

    def budget_for(self, method: str, batch_size: int) -> Budget:
        """Data so noisy that the base needs a large `batch_size` needs it for the prompts too."""
        budget = (method == "paper" and self.token_budget) or self.budget
        return budget if budget.samples else replace(budget, batch_size=max(budget.batch_size, batch_size))

    def completed(self, given: dict[str, Any], general: dict[str, Any]) -> dict[str, Any]:
        """The arguments of a bare class, from those `given` and the `general` ones that suit any base."""
        return general | dict(self.defaults) | given

    def max_context(self, params: dict[str, Any]) -> int:
        """The most steps that a foundation model with these arguments can read."""
        return sys.maxsize

    def accelerated(self, network: Any) -> Any:
        """A foundation model's `network`, which is a copy, with any layers replaced that can be made faster."""
        return network

    def described(self, params: dict[str, Any]) -> dict[str, Any]:
        """`params`, with whatever else `model` needs and would otherwise read from outside a saved file."""
        return params

    def model(self, model_class: type, params: dict[str, Any]) -> Any:
        """An untrained Darts model with these arguments."""
        return model_class(**params)

    def network(self, model: Any, weights_follow: bool) -> Any:
        """A new Lightning module for `model`. With `weights_follow`, the caller loads them."""
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "enable_nested_tensor")  # about Darts' layout, not the user's choice
            return model._init_model()

    def check(self, model: Any, panel: Panel) -> None:
        """Raise if `model` cannot be fitted to `panel`, for a reason of its own."""

    def scales_its_inputs(self, params: dict[str, Any]) -> bool:
        """Whether the network must get its data as it is, even when it is trained from scratch."""
        return False

    def categorical(self, model: Any) -> Collection[str]:
        """The static covariates that hold codes, and so must not be scaled."""
        return ()

    def calling(self, network: Any) -> AbstractContextManager:
        """The context of every call of the network."""
        return nullcontext()

    def bounded(self, network: Any, prediction: Tensor) -> Tensor:
        """`prediction`, which the shortcut has moved, within any range that the network itself keeps to."""
        return prediction

    def remembering(self, network: Any) -> AbstractContextManager:
        """A context for many calls of the frozen network on the same windows."""
        return nullcontext()
