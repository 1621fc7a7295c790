"""What a user should know about the data behind some forecasts."""

import logging

import numpy as np
from darts.utils.utils import n_steps_between

from darts_tdg.forecasting.inputs import Inputs
from darts_tdg.forecasting.prediction import FilledDataset
from darts_tdg.forecasting.scaling import UNKNOWN
from darts_tdg.periods import Time

logger = logging.getLogger(__name__)


def warn_of_gaps(dataset: FilledDataset, inputs: Inputs) -> None:
    """Count the missing values in the stretch that the forecasts of `dataset` read."""
    counts: dict[str, int] = {}
    for role, group in inputs.roles():
        for position, (series, target) in enumerate(zip(group, inputs.series, strict=True)):
            if not (gaps := np.isnan(series.values(copy=False))).any():
                continue
            first, last = [len(target)] * 2 if dataset.bounds is None else dataset.bounds[position].tolist()
            ahead = dataset.n + dataset.output_chunk_shift if role == "future_covariates" else 0
            offset = n_steps_between(target.start_time(), series.start_time(), target.freq)
            read = gaps[max(offset + first - dataset.input_chunk_length, 0) : offset + last + ahead]
            counts[role] = counts.get(role, 0) + int(read.sum())
    if found := [f"{count:,} in `{role}`" for role, count in counts.items() if count]:
        logger.warning(f"The forecasts read missing values ({', '.join(found)}), which are filled from the past.")


def warn_of_unknown_series(dataset: FilledDataset) -> None:
    if unknown := dataset.identities.count(UNKNOWN):
        logger.warning(
            f"{unknown} series could not be matched to a training series, and take the scaling of the one that they "
            "resemble. Series are recognised by distinct static covariates or metadata, or by their first values."
        )


def warn_of_in_sample_origins(dataset: FilledDataset, cutoff: Time) -> None:
    for position, series in enumerate(dataset.series):
        first = len(series) if dataset.bounds is None else int(dataset.bounds[position, 0])
        origin = series.time_index[first - 1] + series.freq
        if origin <= cutoff:
            logger.warning(
                f"Forecasts start at {origin}, but the model has seen data up to {cutoff}, so their errors are "
                "in-sample. Backtest with a `start` after that time, or set `show_warnings=False`."
            )
            return


def warn_of_training_gaps(missing: dict[str, int], skipped: int, total: int) -> None:
    if counts := [f"{count:,} in `{role}`" for role, count in missing.items() if count]:
        logger.warning(
            f"Missing values ({', '.join(counts)}) are filled from the past and never used as targets. "
            f"Skipped {skipped:,} of {total:,} training windows."
        )
