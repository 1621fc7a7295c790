"""The paper's protocol on Bitfinex bars: train on the first 90% of each month of 2018 to 2020."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from benchmarks.workbench import Workbench
from darts_tdg.crypto import Market
from darts_tdg.forecasting.bases.network import PeriodBatch
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.panel.panel import Panel
from darts_tdg.forecasting.panel.windows import Windows

ASSETS = ("BTC", "ETH", "LTC")
TRAINING_MONTHS = 36
VALIDATION, TESTS = "2021-01 (validation)", ("2021-02", "2021-03")
MONTHS = {name: period for period, name in enumerate((VALIDATION, *TESTS), TRAINING_MONTHS)}
SHORTEST, LOOK_BACK = 7, 15
STRIDE, IN_DOMAIN_STRIDE = 17, 61  # minutes between scored origins


def load_bars(folder: Path) -> dict[Hashable, pd.DataFrame]:
    return {asset: pd.read_parquet(folder / f"crypto/{asset}USD.parquet") for asset in ASSETS}


def _late_in_month(times: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray((times.day - 1 + (times.hour + times.minute / 60) / 24) / times.days_in_month >= 0.9)


def _training_inputs(market: Market) -> Panel:
    past = market.before("2021-01-01")

    def hidden(series: Any) -> Any:
        return series.with_values(np.where(_late_in_month(series.time_index)[:, None], np.nan, series.values()))

    return Panel.gather(list(map(hidden, past.series)), list(map(hidden, past.past_covariates)))


@dataclass(frozen=True)
class Protocol:
    """`parts` holds the windows of each column of the table. With `variable`, look-backs are cut to 7 to 15 steps."""

    bench: Workbench
    windows: Windows
    parts: dict[str, np.ndarray]
    variable: bool

    @classmethod
    def of(cls, market: Market, seed: int, variable: bool = False, **parameters: Any) -> Self:
        look_back = (SHORTEST, LOOK_BACK) if variable else LOOK_BACK
        model = market.forecaster(method="none", input_chunk_length=look_back, random_state=seed, **parameters)
        bench = Workbench.of(model, _training_inputs(market), seed)
        windows = bench.source(Panel.gather(**market.inputs)).windows
        late, rows = np.concatenate([_late_in_month(series.time_index) for series in market.series]), windows.rows()
        # From its first input to its last label, an in-domain window lies in the part that was hidden.
        inside = late[rows - windows.shape.lead] & late[rows + windows.shape.horizon - 1]
        parts = {"in domain": rows[inside & (windows.periods[rows] < TRAINING_MONTHS)][::IN_DOMAIN_STRIDE]}
        parts |= {name: rows[windows.periods[rows] == period][::STRIDE] for name, period in MONTHS.items()}
        return cls(bench, windows, parts, variable)

    def batches(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, PeriodBatch]]:
        """Each from one period."""
        for own in WindowSource(self.windows).samples(rows).split():
            for positions in own.chunks():
                yield own.rows[positions], self.shortened(own[positions], own.rows[positions])

    def shortened(self, batch: PeriodBatch, rows: np.ndarray) -> PeriodBatch:
        if not self.variable:
            return batch
        cut = torch.tensor(np.arange(LOOK_BACK) < rows[:, None] % (LOOK_BACK - SHORTEST + 1))[..., None]
        names = ("past_target", "past_covariates")
        return replace(batch, **{name: getattr(batch, name).masked_fill(cut, torch.nan) for name in names})

    @torch.no_grad()
    def predict(self, outputs: Callable[[Any], Tensor], rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Real returns, and their forecasts with a column for each parameter. Minutes without trades are left out."""
        actuals, forecasts = [], []
        for chosen, batch in self.batches(rows):
            names = list(self.windows.names[self.windows.series_of(chosen)])
            units = self.bench.state.scaling.units(names, {"series": batch.past_target.numpy()})["series"]
            real = batch.sample_weight[..., 0].numpy() > 0
            actuals.append(units.undo(batch.future_target.numpy())[real][:, 0])
            forecasts.append(units.undo(outputs(batch)[:, :, 0].numpy())[real])
        return np.concatenate(actuals), np.concatenate(forecasts)
