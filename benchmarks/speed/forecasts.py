"""Forecasts and backtests, beside the bare TiDE of the same size in stock Darts."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from darts import TimeSeries
from darts.models import TiDEModel

from benchmarks.datasets import hourly
from benchmarks.speed.panels import shops
from benchmarks.speed.timing import Timing, fastest, timed
from darts_tdg import TemporalPromptForecaster, forecast_table

QUIET: dict[str, Any] = {"pl_trainer_kwargs": {"accelerator": "cpu", "enable_progress_bar": False}, "random_state": 0}
YEAR = pd.Timestamp("2014")  # the one that is forecast


def timings(data: Path) -> Iterator[Timing]:
    load = TimeSeries.from_series(hourly(data, "vic_electricity")[:"2014"].astype("float32"))
    tide = TemporalPromptForecaster(TiDEModel, **QUIET).fit(load.drop_after(YEAR))
    yield from forecasts("Hourly, `TiDEModel`", tide, load)
    yield with_updates("Hourly, `TiDEModel`", tide, load)
    everything: dict[str, Any] = {"holidays": "AU-VIC", "quantiles": [0.1, 0.5, 0.9], **QUIET}
    recommended = TemporalPromptForecaster(**everything).fit(load.drop_after(YEAR))
    yield from forecasts("Hourly, default base with holidays", recommended, load)
    panel = [one.astype("float32") for one in shops(30, first_day="2012", days=1096)]
    daily = TemporalPromptForecaster(TiDEModel, **QUIET).fit([one.drop_after(YEAR) for one in panel])
    yield from forecasts("30 daily series, `TiDEModel`", daily, panel)


def forecasts(name: str, model: TemporalPromptForecaster, series: Any) -> Iterator[Timing]:
    """A year of origins, and one forecast. Speed does not depend on the weights, so Darts' model trains on few."""
    steps, first = model.output_chunk_length, series if isinstance(series, TimeSeries) else series[0]
    stock = stock_twin(model).fit(first[:400], epochs=1)
    plan = {"start": YEAR, "forecast_horizon": steps, "retrain": False, "last_points_only": False}

    def backtest(one: Any) -> float:
        return fastest(lambda: one.historical_forecasts(series, **plan))

    theirs = backtest(stock)
    yield Timing(f"{name}: `forecast_table`", fastest(lambda: forecast_table(model, series, start=YEAR)), theirs)
    yield Timing(f"{name}: `historical_forecasts`", backtest(model), theirs)
    single = (fastest(partial(one.predict, steps, series), 100) for one in (model, stock))
    yield Timing(f"{name}: `predict`", *single)


def with_updates(name: str, model: TemporalPromptForecaster, series: TimeSeries) -> Timing:
    """Darts trains each month on as many batches as the base has had."""
    plan = {"start": YEAR, "forecast_horizon": model.output_chunk_length, "last_points_only": False}
    ours = fastest(lambda: model.historical_forecasts(series, retrain="update", **plan))
    stock = stock_twin(model, max_steps=model.report_.base_steps)

    def retrained() -> None:
        """Month by month, since Darts' own `retrain` would also give up its batched forecasts."""
        for start in pd.date_range(YEAR, periods=12, freq="MS"):
            month = series.slice(series.start_time(), start + pd.offsets.MonthBegin() + 23 * series.freq)
            fitted = stock.untrained_model().fit(series.drop_after(start))
            fitted.historical_forecasts(month, retrain=False, **plan | {"start": start})

    return Timing(f"{name}: a year with updates, beside monthly retraining", ours, timed(retrained)[0])


def stock_twin(model: TemporalPromptForecaster, **trainer: Any) -> Any:
    """Darts' own, unfitted model with the settings of the base."""
    spec, quiet = model.state.spec, {"enable_progress_bar": False, "enable_model_summary": False}
    settings = (spec.params.get("pl_trainer_kwargs") or {}) | quiet | trainer
    return spec.model_class(**spec.params | {"pl_trainer_kwargs": settings})
