"""Runs a benchmark's cases, keeps each result so that an interrupted run resumes, and sets them out as tables."""

import argparse
import json
import multiprocessing
import resource
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd
import torch
from joblib import Parallel, delayed

Case = tuple[str, str, int]  # configuration, task, seed


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=2, help="cases at a time, each on one thread")
    parser.add_argument("--runs", type=Path, default=Path(__file__).parent / "runs", help="where results are kept")


def run_cases(measure: Callable[[str, str, int], dict], cases: Iterable[Case], folder: Path, jobs: int) -> pd.DataFrame:
    """One row for each case, holding what `measure` returned for it."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {case: folder / ("-".join(map(str, case)) + ".json") for case in cases}
    Parallel(jobs)(delayed(_run)(measure, case, path) for case, path in paths.items() if not path.exists())
    index = pd.MultiIndex.from_tuples(paths, names=["configuration", "task", "seed"])
    return pd.DataFrame([json.loads(path.read_text()) for path in paths.values()], index=index)


def in_new_processes(measure: Callable[..., dict], cases: Iterable[tuple]) -> list[dict]:
    """One case at a time and on one thread, each with a `peak_megabytes` of its own."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, torch.set_num_threads, (1,), max_tasks_per_child=1) as pool:
        return list(pool.map(measure, *zip(*cases, strict=True)))


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6  # as Linux counts


def markdown(table: pd.DataFrame, digits: int = 3) -> str:
    cells = table.map(lambda x: x if isinstance(x, str) else "" if pd.isna(x) else f"{x:,.{digits}f}")
    rows = [["", *map(str, table.columns)], ["---", *["--:"] * table.shape[1]]]
    rows += [[str(name), *row] for name, row in cells.iterrows()]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def mean_and_spread(errors: pd.DataFrame) -> pd.DataFrame:
    """For errors by task and seed, a column for each task."""
    tasks = errors.groupby("task", sort=False)
    spread = tasks.std().map(" ± {:.1f}".format, na_action="ignore").fillna("")
    return (tasks.mean().map("{:.2f}".format, na_action="ignore").fillna("") + spread).T


def by_measure(results: pd.DataFrame) -> str:
    """The table for results whose keys are "row|column"."""
    runs = results.groupby("seed").first()
    runs.columns = runs.columns.str.split("|", expand=True).set_names([None, "task"])
    return markdown(mean_and_spread(runs.stack("task")))


def _run(measure: Callable[[str, str, int], dict], case: Case, path: Path) -> None:
    torch.set_num_threads(1)
    draft = path.with_suffix(".part")
    draft.write_text(json.dumps(measure(*case)))
    draft.replace(path)
    print("Finished", *case, flush=True)
