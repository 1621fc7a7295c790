"""Temporal prompts for Darts: keep a frozen forecasting model current as its data drifts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from darts_tdg.evaluation.comparison import compare
    from darts_tdg.evaluation.table import forecast_table
    from darts_tdg.evaluation.tables.comparison import compare_tables
    from darts_tdg.forecasting.bases.table import register_backbone
    from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
    from darts_tdg.periods import split_by_period
    from darts_tdg.reading.reader import read_series, read_table
    from darts_tdg.tabular.darts_model import DDAClassifierModel
    from darts_tdg.tabular.dda.deep import DDAClassifier
    from darts_tdg.tabular.dda.linear import LinearDDAClassifier
    from darts_tdg.tabular.prompts.estimators import TemporalPromptClassifier, TemporalPromptRegressor
    from darts_tdg.tabular.scoring import DomainScorer
    from darts_tdg.tabular.splitter import DomainSplit

__all__ = [
    "DDAClassifier",
    "DDAClassifierModel",
    "DomainScorer",
    "DomainSplit",
    "LinearDDAClassifier",
    "TemporalPromptClassifier",
    "TemporalPromptForecaster",
    "TemporalPromptRegressor",
    "compare",
    "compare_tables",
    "forecast_table",
    "read_series",
    "read_table",
    "register_backbone",
    "split_by_period",
]

# Importing Darts' torch models takes seconds, so each export loads on first use.
_MODULES = {
    "DDAClassifier": "darts_tdg.tabular.dda.deep",
    "DDAClassifierModel": "darts_tdg.tabular.darts_model",
    "DomainScorer": "darts_tdg.tabular.scoring",
    "DomainSplit": "darts_tdg.tabular.splitter",
    "LinearDDAClassifier": "darts_tdg.tabular.dda.linear",
    "TemporalPromptClassifier": "darts_tdg.tabular.prompts.estimators",
    "TemporalPromptRegressor": "darts_tdg.tabular.prompts.estimators",
    "TemporalPromptForecaster": "darts_tdg.forecasting.forecaster",
    "compare": "darts_tdg.evaluation.comparison",
    "compare_tables": "darts_tdg.evaluation.tables.comparison",
    "forecast_table": "darts_tdg.evaluation.table",
    "read_series": "darts_tdg.reading.reader",
    "read_table": "darts_tdg.reading.reader",
    "register_backbone": "darts_tdg.forecasting.bases.table",
    "split_by_period": "darts_tdg.periods",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
