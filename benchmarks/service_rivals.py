"""What a user could do instead over a year in service: boosted trees, a zero-shot model, and two online correctors."""

import numpy as np
import pandas as pd
from darts import TimeSeries
from darts.models import Chronos2Model
from darts.utils.likelihood_models import QuantileRegression
from lightgbm import LGBMRegressor
from scipy.fft import dct

from benchmarks.service_tasks import Data

MIN_SPREAD = 0.1  # of the training deviation
TREE_ROWS = 300_000
QUANTILES = [0.1, 0.5, 0.9]
COSINES = 8


def trees(data: Data, origins: np.ndarray, holidays: bool) -> np.ndarray:
    """One LightGBM model for all series and steps, trained on everything before the first of `origins`."""
    first, random = 28 * data.day, np.random.default_rng(0)
    shape = (len(data.filled), origins[0] - data.horizon + 1 - first, data.horizon)
    series, origin, step = np.unravel_index(random.permutation(np.prod(shape))[:TREE_ROWS], shape)
    inputs, level, spread = _tree_inputs(data, series, origin + first, step, holidays)
    labels = (data.table.to_numpy()[origin + first + step, series] - level) / spread
    model = LGBMRegressor(objective="huber", n_estimators=400, num_leaves=63, learning_rate=0.06, n_jobs=1, verbose=-1)
    model.fit(inputs[real := ~np.isnan(labels)], labels[real])
    series, origin, step = np.indices((len(data.filled), len(origins), data.horizon)).reshape(3, -1)
    inputs, level, spread = _tree_inputs(data, series, origins[origin], step, holidays)
    return (model.predict(inputs) * spread + level).reshape(-1, len(origins), data.horizon)


def _tree_inputs(
    data: Data, series: np.ndarray, origin: np.ndarray, step: np.ndarray, holidays: bool
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Values are taken relative to the recent level and spread, which are returned too."""
    day, week, values, target = data.day, 7 * data.day, pd.DataFrame(data.filled.T), origin + step

    def at(table: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
        return np.where(rows >= 0, table.to_numpy()[rows.clip(0), series], np.nan)

    def latest(cycle: int, back: int = 0) -> np.ndarray:
        """The last known step at the same place in a cycle as the target, or so many cycles before that."""
        return target - cycle * (step // cycle + 1 + back)

    recent = values.rolling(week if day > 1 else 4 * week, min_periods=2)
    levels, spread = recent.mean(), np.maximum(at(recent.std(), origin - 1), MIN_SPREAD)
    level, weeks = at(levels, origin - 1), [latest(week, back) for back in range(4)]
    lagged = [at(values, rows) for rows in [*(origin - lag for lag in range(1, 8)), latest(day), *weeks]]
    lagged += [
        np.median(lagged[-4:], axis=0),
        *(at(values.rolling(n).mean(), origin - 1) for n in (day, week, 4 * week)),
    ]
    columns = [(one - level) / spread for one in lagged]
    columns += [(at(values, target - n * day) - at(levels, origin - 1 - n * day)) / spread for n in (364, 365, 728)]
    times = data.table.index[target]
    columns += [step, series, times.dayofweek, times.hour, times.dayofyear, times.day]
    if holidays:
        columns += [
            data.holidays.take(rows, mode="clip")
            for rows in (target, target - day, target + day, origin - 1, *weeks[:2])
        ]
    return pd.DataFrame(np.column_stack(columns).astype(np.float32)), level, spread


def zero_shot(data: Data, model_class: type = Chronos2Model, holidays: bool = False) -> np.ndarray:
    """A stock foundation model's `QUANTILES` along a last axis, from the `thinned` origins and NaN at the others."""
    forecasts = np.full((len(data.filled), len(data.origins), data.horizon, len(QUANTILES)), np.nan)
    (series, origins), context, values = data.thinned, 1536 if data.day > 1 else 1024, data.table.ffill().to_numpy("f")

    def cut(column: np.ndarray, end: int, ahead: int = 0) -> TimeSeries:
        padded = np.pad(column.astype(np.float32), (context, 0), constant_values=np.nan)
        return TimeSeries.from_values(padded[end : end + context + ahead])

    ends = data.origins[origins]
    pasts = [cut(values[:, one], end) for one, end in zip(series, ends, strict=True)]
    flags = [cut(data.holidays, end, data.horizon) for end in ends] if holidays else None
    settings = {"likelihood": QuantileRegression(QUANTILES), "pl_trainer_kwargs": {"accelerator": "cpu"}}
    model = model_class(context, data.horizon, batch_size=8, **settings)
    whole = cut(values[:, series[0]], ends[0], data.horizon)
    model.fit(whole, future_covariates=flags and flags[0], verbose=False)  # which only loads it
    found = model.predict(data.horizon, pasts, None, flags, predict_likelihood_parameters=True, verbose=False)
    forecasts[series, origins] = [one.values() for one in found]
    return forecasts


def dric(data: Data, base: np.ndarray) -> np.ndarray:
    """After DRiC: for each series, a running ridge regression for the first cosine coefficients of the base's error.

    It reads those of the base's forecast and of its last complete error, holds large errors to three times the usual
    size, and learns at every step. `base` holds the base's forecasts from all origins up to the last of the test.
    """
    horizon, (count, length, _) = data.horizon, base.shape
    origins, cosines = (
        data.origins[-1] + 1 - length + np.arange(length),
        dct(np.eye(horizon), norm="ortho")[:, :COSINES],
    )
    errors = np.nan_to_num(data.actuals(origins) - base) @ cosines
    previous = np.pad(errors, [(0, 0), (horizon, 0), (0, 0)])[:, :length]
    shapes = (base - data.filled[:, origins - 1, None]) @ cosines
    inputs = np.concatenate([previous, shapes, np.ones((count, length, 1))], axis=2)
    gram, moments = np.zeros((count, inputs.shape[2], inputs.shape[2])), np.zeros((count, inputs.shape[2], COSINES))
    usual, corrected, memory = (
        np.linalg.norm(errors[:, :horizon], axis=2).mean(axis=1),
        base.copy(),
        1 - 1 / (365 * data.day),
    )
    for now in range(2 * horizon, length):
        x, error = inputs[:, now - horizon], errors[:, now - horizon]  # the latest window whose labels are all known
        size = np.linalg.norm(error, axis=1)
        weight, usual = np.minimum(1, 3 * usual / np.maximum(size, 1e-12)), 0.99 * usual + 0.01 * size
        gram = memory * gram + weight[:, None, None] * x[:, :, None] * x[:, None]
        moments = memory * moments + weight[:, None, None] * x[:, :, None] * error[:, None]
        if origins[now] >= data.origins[0]:
            ridge = (0.05 * gram.diagonal(axis1=1, axis2=2) + 1e-6)[:, None] * np.eye(gram.shape[1])
            corrected[:, now] += (inputs[:, now, None] @ np.linalg.solve(gram + ridge, moments))[:, 0] @ cosines.T
    return corrected[:, -len(data.origins) :]


def elf(data: Data, base: np.ndarray) -> np.ndarray:
    """After ELF: for each series, an online linear forecaster that is blended with the base by their errors.

    It is refitted every week. The blend averages a slow and a fast exponential weighting. `base` is as in `dric`.
    """
    horizon, lags, every, blended = data.horizon, 336 if data.day > 1 else 56, 7 * data.day, []
    origins = np.arange(max(data.origins[-1] + 1 - base.shape[1], lags), data.origins[-1] + 1)
    for values, actual, own in zip(data.filled, data.actuals(origins), base[:, -len(origins) :], strict=True):
        past = values[origins[:, None] + np.arange(-lags, 0)]
        level = past.mean(axis=1, keepdims=True)
        past, labels, real = past - level, np.nan_to_num(actual - level), ~np.isnan(actual).any(axis=1)
        gram, moments, linear, known = np.zeros((lags, lags)), np.zeros((lags, horizon)), own.copy(), 0
        for start in range(2 * every + horizon, len(origins), every):
            new, known = known + np.flatnonzero(real[known : start - horizon + 1]), start - horizon + 1
            gram, moments = gram + past[new].T @ past[new], moments + past[new].T @ labels[new]
            weights = np.linalg.solve(gram + (0.01 * gram.diagonal().mean() + 1e-6) * np.eye(lags), moments)
            linear[start : start + every] = past[start : start + every] @ weights + level[start : start + every]
        losses = pd.DataFrame(
            {name: np.nan_to_num(one - actual) ** 2 @ np.ones(horizon) for name, one in enumerate((linear, own))}
        )
        recent = [losses.ewm(halflife=days * data.day).mean().shift(horizon).to_numpy() for days in (90, 7)]
        share = np.mean([1 / (1 + np.exp(4 * (a - b) / (a + b + 1e-12))) for a, b in (one.T for one in recent)], axis=0)
        blended.append(own + share[:, None] * (linear - own))
    return np.array(blended)[:, -len(data.origins) :]
