"""Autoregression, for a model that forecasts one chunk of steps at a time."""

from collections.abc import Callable

import numpy as np

from darts_tdg.forecasting.bases.base import ForecastOptions
from darts_tdg.forecasting.panel.batch import WindowBatch
from darts_tdg.forecasting.panel.shape import WindowShape


def rolled(
    chunk: Callable[[WindowBatch], np.ndarray], batch: WindowBatch, shape: WindowShape, options: ForecastOptions
) -> np.ndarray:
    """Forecast any number of steps, by feeding forecasts back as inputs.

    The last chunk is moved back to end with the last step, so that no covariate beyond that is read. Where it then
    overlaps the chunk before it, the earlier forecast stays, as in Darts' regression models.

    Parameters
    ----------
    chunk
        One draw for each window, in the shape (windows, horizon, outputs). It gets the batch once for each sample.
        The future covariates in that may run on beyond the horizon.
    batch, shape
        The inputs, for a forecast of `options.steps`, and the size of a chunk.
    options
        The steps, the samples, and the `roll_size`: how many steps of each chunk are kept.

    Returns
    -------
    np.ndarray
        In the shape (samples, windows, steps, outputs).
    """
    batch, roll, last = (
        batch.tiled(options.num_samples),
        options.roll_size or shape.horizon,
        options.steps - shape.horizon,
    )
    parts = []
    for start in range(0, last, roll):
        parts.append(kept := chunk(batch)[:, :roll])
        batch = batch.advanced(kept[:, : last - start])
    parts.append(chunk(batch)[:, len(parts) * roll - max(last, 0) : options.steps])
    values = np.concatenate(parts, axis=1)
    return values.reshape(options.num_samples, -1, *values.shape[1:])
