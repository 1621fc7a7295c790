"""What the commands share. Results go to standard output, and progress and notes to standard error."""

import sys
from argparse import Namespace
from collections.abc import Iterable
from typing import Any

import darts.models
from darts.utils.utils import NotImportedModule

import darts_tdg.models
from darts_tdg.cli.table_options import COLUMNS, GRID, SPELLING
from darts_tdg.evaluation.rivals import is_foundation
from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.prompting.hardware import Hardware
from darts_tdg.reading.reader import read_table
from darts_tdg.reading.table import Table
from darts_tdg.wording import note

_EXPECTED = "Expected one of Darts' global models, such as 'TiDEModel' or 'LightGBMModel'."


def new_model(options: Namespace) -> TemporalPromptForecaster:
    """The unfitted model that the options ask for."""
    base = None if options.base in (None, "TiDEModel") else model_class(options.base, "--base")
    if base is darts.models.RNNModel:
        raise ValueError("As `--base`, 'RNNModel' would forecast one step only. Use 'BlockRNNModel'.")
    settings = {"random_state": options.seed, "holidays": options.holidays, "quantiles": options.quantiles}
    settings |= {"pl_trainer_kwargs": _hardware(options, is_foundation(base))}
    settings |= {"output_chunk_length": options.horizon} if options.horizon else {}
    settings |= {"output_chunk_shift": options.gap} if options.gap else {}
    try:
        model = TemporalPromptForecaster(base, options.period, **settings)
    except TypeError:
        raise ValueError(f"The `--base` {options.base!r} cannot take prompts. {_EXPECTED}") from None
    if options.static_covariates and not model.supports_static_covariates:
        note(f"The `--base` {options.base!r} takes no static covariates, so they are not used.")
    return model


def model_class(name: str, flag: str) -> type:
    """The class of Darts or of this package that the option `flag` names."""
    found = getattr(darts_tdg.models, name, None) or getattr(darts.models, name, None)
    if isinstance(found, NotImportedModule):
        raise ValueError(f"The `{flag}` {name!r} needs a library that is missing. {found.error_message}")
    if not isinstance(found, type):
        raise ValueError(f"Unknown `{flag}` {name!r}. {_EXPECTED} Other libraries' classes work from Python.")
    return found


def saved_model(options: Namespace) -> TemporalPromptForecaster:
    """The model that the options name, on the device that they ask for."""
    model = TemporalPromptForecaster.load(options.model, _hardware(options, False))
    model.trainer_params |= _hardware(options, is_foundation(model))
    return model


def first_table(options: Namespace) -> Table:
    """The table that a model is to be trained on."""
    return announced(read_table(options.data, **given(options, COLUMNS | GRID | SPELLING)), options)


def announced(table: Table, options: Namespace) -> Table:
    """`table`, after saying what was read."""
    say(options, f"Read {table.describe()}.")
    for text in table.notes:
        note(text)
    return table


def given(options: Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Those of the options `names` that are set."""
    return {name: value for name in names if (value := getattr(options, name)) is not None}


def say(options: Namespace, text: str) -> None:
    """Show progress, unless the options ask for quiet."""
    if not options.quiet:
        print(text, file=sys.stderr)


def _hardware(options: Namespace, costly: bool) -> dict[str, Any]:
    accelerator = options.accelerator or ("auto" if costly else "cpu")
    settings = {"accelerator": accelerator, "devices": 1}  # more would run the whole command once on each
    Hardware.of(settings)  # which raises if there is no such device
    return settings
