"""Batches of windows spread over joblib's workers, which may be those of a Dask or Ray cluster."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from joblib import Parallel, delayed, effective_n_jobs

from darts_tdg.forecasting.state import ModelState
from darts_tdg.forecasting.watch import Watch
from darts_tdg.prompting.training import seeded

Result = TypeVar("Result")


def in_parts(work: Callable[..., Result], state: ModelState, batches: Sequence[Any], n_jobs: int) -> list[Result]:
    """The results of `work(state, some_batches)`, in order, for one run of `batches` on each worker.

    The batches are the same for any `n_jobs`. Each worker is sent the model once, without what only updates read.
    """
    if len(batches) < 2 or (count := min(effective_n_jobs(n_jobs), len(batches))) == 1:
        return [work(state, batches)]
    light = replace(state, history=None, checkpoint=None, screen=None, seen={}, watch=Watch({}, {}))
    parts = (batches[start:stop] for start, stop in pairwise(np.linspace(0, len(batches), count + 1, dtype=int)))
    seeds = torch.randint(2**31, (count,)).tolist()
    return Parallel(count)(delayed(_run)(work, light, *job) for job in zip(parts, seeds, strict=True))


def _run(work: Callable[..., Result], state: ModelState, batches: Sequence[Any], seed: int) -> Result:
    """Prompts enter a network through hooks, so workers that are threads must not share one."""
    with seeded(seed):
        return work(replace(state, base=copy.deepcopy(state.base)), batches)
