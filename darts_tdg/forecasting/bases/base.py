"""The interface between the forecaster and its base: windows in, forecasts out."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np

from darts_tdg.forecasting.bases.network import PromptedNetwork
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.prompting.sites import Prompt
from darts_tdg.units import location_outputs

BATCH_SIZE = 512  # windows in one call of a base, for forecasts


@dataclass(frozen=True)
class ForecastOptions:
    """What to forecast, and where.

    Attributes
    ----------
    steps
        The steps from each origin. Beyond the base's horizon, it reads its own forecasts.
    parameters
        Whether to give the parameters of the likelihood in place of values.
    median
        Whether to keep only the median of the samples.
    hardware, batch_size, num_samples, roll_size, mc_dropout, verbose, n_jobs
        As in Darts' `predict`.
    """

    steps: int
    hardware: Hardware
    batch_size: int
    num_samples: int = 1
    parameters: bool = False
    median: bool = False
    roll_size: int | None = None
    mc_dropout: bool = False
    verbose: bool = False
    n_jobs: int = 1


class Base(ABC):
    """A trained and frozen model. It sees filled and scaled arrays, and never a `TimeSeries`.

    Attributes
    ----------
    shape
        The windows that it takes.
    likelihood
        Darts' likelihood, if it is probabilistic.
    network
        For a torch model, the network, with any sites where prompts enter it. Other models have none.
    """

    shape: WindowShape
    likelihood: Any = None
    network: PromptedNetwork | None = None

    @property
    def locations(self) -> list[bool]:
        """Which of the outputs for one value move with that value. None does, if the forecast cannot be shifted."""
        return location_outputs(self.likelihood)

    @property
    def takes_codes(self) -> bool:
        """Whether it has a network with sites for prompts."""
        return False

    @property
    def size(self) -> int | None:
        """How many parameters it has, where that can be said."""
        return None

    @abstractmethod
    def forecast(self, batch: WindowBatch, prompt: Prompt, options: ForecastOptions) -> np.ndarray:
        """Forecast from each window.

        Parameters
        ----------
        batch
            The inputs, in the units of the base.
        prompt
            What each window's sites receive. It is empty for a base without sites.
        options
            The steps, the samples, and whether to give values or parameters.

        Returns
        -------
        np.ndarray
            In the shape (samples, windows, steps, outputs), and in the units of the base.
        """

    def running(self, options: ForecastOptions) -> AbstractContextManager:
        """The context for many calls of `forecast`, in which the model may stay on a GPU."""
        return nullcontext()
