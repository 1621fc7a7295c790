"""Building and fitting Darts' regression models: linear ones, trees, and any scikit-learn estimator."""

import copy
import re
from dataclasses import replace
from typing import Any, Self

import numpy as np
from darts.models import SKLearnModel
from sklearn.base import is_classifier

from darts_tdg.forecasting.bases.regression import ROLE_OF_LAGS, RegressionBase, lagged_table
from darts_tdg.forecasting.bases.spec import training_record
from darts_tdg.forecasting.bases.stock_spec import Outline, StockSpec, steps_read, without_data
from darts_tdg.forecasting.bases.training_set import TrainingSet
from darts_tdg.forecasting.defaults import SHORTEST
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.losses import LossTraits
from darts_tdg.units import TargetScaling, target_scaling

# For a bare class: its arguments, and how many rows x features x outputs it fits in about 20 seconds on one core.
_DEFAULTS: dict[str, tuple[dict[str, Any], float]] = {
    "LinearRegressionModel": ({}, 1e10),
    # With `n_jobs=0` it follows OMP_NUM_THREADS. It would take all cores, and crawl when any of them is busy.
    "LightGBMModel": ({"colsample_bytree": 0.3, "max_bin": 63, "n_jobs": 0, "verbose": -1}, 1e8),
    "XGBModel": ({"learning_rate": 0.1, "max_depth": 5, "colsample_bytree": 0.3, "max_bin": 63}, 1.5e8),
    "CatBoostModel": ({"iterations": 120, "learning_rate": 0.1, "depth": 5, "rsm": 0.2, "border_count": 31}, 8e7),
    "RandomForestModel": ({"n_estimators": 50, "min_samples_leaf": 8, "max_features": 0.2}, 8e7),
    "SKLearnModel": ({}, 3e7),
}
ROWS_PER_LAG = 7  # in a fold. With fewer, even a linear model errs much less on its training data.
MIN_ROWS = 1000
MAX_VALUES = 30_000_000  # rows x features, which are held in memory
_LOSS_ARGUMENTS = ("objective", "loss", "loss_function", "criterion", "func")
_LOSS_IN_OWN_UNITS = re.compile("poisson|tweedie|gamma|mape|percentage|log|entropy", re.IGNORECASE)


class RegressionSpec(StockSpec):
    """An `SKLearnModel`. As an argument of a class, `input_chunk_length` stands for `lags`."""

    @classmethod
    def of_class(cls, model_class: type, keywords: dict[str, Any]) -> Self:
        if {"lags", "input_chunk_length"} <= keywords.keys():
            raise ValueError("`input_chunk_length` is another name for `lags`. Give only one of them.")
        if foreign := sorted(keywords.keys() & {"n_epochs", "loss_fn", "optimizer_kwargs"}):
            raise ValueError(f"{model_class.__name__} is not a torch model, so it does not take {foreign}.")
        return cls(model_class, copy.deepcopy(keywords), takes_defaults=True)

    @classmethod
    def of_model(cls, model: Any) -> Self:
        spec = cls(type(model), copy.deepcopy(dict(model.model_params)), takes_defaults=False)
        if not model._fit_called:
            return spec
        # Its encoders cover only its lags. They get the reach of whole windows, and keep what they have learned.
        encoders = copy.deepcopy(model.encoders)
        encoders._past_encoders, encoders._future_encoders = spec.model().initialize_encoders().encoders
        fields = {"past_target": "target", "past_covariates": "past", "future_covariates": "future"}
        shapes = {field: model.input_dim[kind] and (1, model.input_dim[kind]) for field, kind in fields.items()}
        trained = {
            "weights": copy.deepcopy(model._clean()),
            "sample_shapes": shapes | {"static_covariates": model._static_covariates_shape},
            "encoders": encoders,
        }
        return replace(spec, trained=trained | training_record(model))

    @property
    def open_lengths(self) -> set[str]:
        return super().open_lengths - ({"input_chunk_length"} if "lags" in self.params else set())

    def untrained(self, **changes: Any) -> Any:
        params = self._arguments() | changes
        if "input_chunk_length" in params:
            params["lags"] = params.pop("input_chunk_length")
        return self._built(params)

    def model(self) -> Outline:
        model = self.untrained()
        if hasattr(model.model, "__sklearn_tags__") and is_classifier(model.model):
            raise TypeError(f"Unsupported `base`: {self.name} is a classifier, and prompts need a forecast of values.")
        return self._outline(model, steps_read(model), model.likelihood, add_encoders=model.add_encoders)

    def scalings(self, model: Any, loss: LossTraits) -> tuple[TargetScaling, TargetScaling]:
        coded = any(name.startswith("categorical_") and value for name, value in self.params.items())
        own_units = model.likelihood is None and _needs_own_units(self.untrained().model)
        return "none" if own_units else target_scaling(model.likelihood, loss), "none" if coded else "standardise"

    def _completed(self, lengths: dict[str, int]) -> dict[str, Any]:
        """Covariates get lags of both kinds. Those of a kind that the data lacks are dropped for the fit."""
        given = {name: lengths[name] for name in self.open_lengths} | self.params
        lags, horizon = given.get("lags", given.get("input_chunk_length")), given["output_chunk_length"]
        look_back = -SKLearnModel._generate_lags(lags or horizon, None, None, 0)[0]["target"][0]
        past = min(look_back, max(horizon, SHORTEST["input_chunk_length"]))
        general = {"lags_past_covariates": past, "lags_future_covariates": (0, horizon), "random_state": 0}
        return general | self._defaults()[0] | given

    def _defaults(self) -> tuple[dict[str, Any], float]:
        name = next(ancestor.__name__ for ancestor in self.model_class.__mro__ if ancestor.__name__ in _DEFAULTS)
        if name == "LinearRegressionModel" and self.params.get("likelihood") == "quantile":
            return {"alpha": 0.0}, 1e6  # a linear programme for each output, whose default penalty leaves a constant
        return _DEFAULTS[name]

    def _base(self, weights: Any, shape: WindowShape, schema: Schema) -> RegressionBase:
        return RegressionBase(shape, weights)

    def _stand_in_rows(self, rows: np.ndarray) -> np.ndarray:
        model = self.untrained()
        honest = is_linear(model) and len(rows) >= ROWS_PER_LAG * len(model.lags.get("target", ()))
        return rows[:0] if honest or len(rows) < model.min_train_samples else rows

    def _fit(self, data: TrainingSet, rows: np.ndarray) -> Any:
        """Darts' `fit` sets up the estimators from the columns of one series, and is handed the windows' tables."""
        first, validation = data.panel.take([0]), data.validation
        absent = [role for role in ROLE_OF_LAGS.values() if getattr(first, role) is None and self.takes_defaults]
        model = self.untrained(add_encoders=None, **{f"lags_{role}": None for role in absent})
        inputs = {
            role: group for role, group in first.roles() if role == "series" or getattr(model, f"supports_{role}")
        }
        if validation is None and _stops_early(model.model):
            rows, held_out = data.windows.split(rows)
            validation = data.windows, held_out if len(held_out) else rows
        if self.takes_defaults:  # a stand-in gets its share of the same sample
            rows = np.intersect1d(rows, self._affordable(model, data.windows, data.rows))
        rows, weighted = _weighable(model, data.windows, rows)
        if validation is not None and model._supports_val_series:
            inputs |= {f"val_{role}": [group[0].copy()] for role, group in inputs.items()}

        def tables(series: Any, **_: Any) -> tuple[Any, Any, Any]:
            windows, own = validation if validation and series[0] is not first.series[0] else (data.windows, rows)
            return _tables(model, windows, own if weighted else _complete(model, windows, own), weighted)

        model._create_lagged_data = tables
        model.fit(**inputs, sample_weight="linear" if weighted else None)  # which only tells it that there are weights
        del model._create_lagged_data
        return without_data(model)

    def _affordable(self, model: Any, windows: Windows, rows: np.ndarray) -> np.ndarray:
        """As many of `rows`, drawn at random, as a bare class has time and memory for."""
        widths = {kind: windows.values[role].shape[1] for kind, role in ROLE_OF_LAGS.items() if role in windows.values}
        features = sum(len(lags) * widths.get(kind, 0) for kind, lags in model.lags.items())
        outputs = model.pred_dim * widths["target"] * (model.likelihood.num_parameters if model.likelihood else 1)
        limit = max(int(min(self._defaults()[1] / outputs, MAX_VALUES) / features), MIN_ROWS)
        return rows if len(rows) <= limit else np.sort(np.random.default_rng(0).choice(rows, limit, replace=False))


def is_linear(model: SKLearnModel) -> bool:
    """Whether an unfitted model is linear, and so will have about the same errors on its training data as on any."""
    return type(model.model).__module__.startswith("sklearn.linear_model")


def _settings(estimator: Any) -> list[tuple[str, Any]]:
    """The arguments of an estimator and of those inside it, where they are set."""
    params = estimator.get_params(deep=True) if hasattr(estimator, "get_params") else {}
    return [(name.rpartition("__")[2], value) for name, value in params.items() if value is not None]


def _stops_early(estimator: Any) -> bool:
    return any(name.startswith("early_stopping_round") and value for name, value in _settings(estimator))


def _needs_own_units(estimator: Any) -> bool:
    """Whether its loss is for counts, positive values or proportions, or is the user's own."""
    settings = _settings(estimator)
    names = [type(part).__name__ for part in (estimator, *(value for _, value in settings)) if hasattr(part, "fit")]
    losses = [value for name, value in settings if name in _LOSS_ARGUMENTS]
    return any(not isinstance(loss, str) or _LOSS_IN_OWN_UNITS.search(loss) for loss in names + losses)


def _label_weights(model: Any, windows: Windows, rows: np.ndarray) -> np.ndarray:
    horizon = windows.shape.horizon
    return windows.label_weights[rows[:, None] + np.arange(horizon - model.pred_dim, horizon)].reshape(len(rows), -1)


def _complete(model: Any, windows: Windows, rows: np.ndarray) -> np.ndarray:
    """The windows in which all labels of the estimators count."""
    return rows[_label_weights(model, windows, rows).all(axis=1)]


def _weighable(model: Any, windows: Windows, rows: np.ndarray) -> tuple[np.ndarray, bool]:
    """The windows to fit on, and whether with weights. Those cost an estimator per output, so few gaps get none."""
    weights, complete = _label_weights(model, windows, rows), _complete(model, windows, rows)
    uneven = not np.isin(weights, (0, 1)).all()
    if model.supports_sample_weight and (uneven or 2 * len(complete) < len(rows)):
        return rows[weights.any(axis=1)], True
    if uneven:
        raise ValueError(f"{type(model.model).__name__} does not take a `sample_weight`.")
    if not len(complete):
        raise ValueError(f"{type(model.model).__name__} takes no weights, so it needs windows with no missing label.")
    return complete, False


def _tables(model: Any, windows: Windows, rows: np.ndarray, weighted: bool) -> tuple[Any, Any, Any]:
    """The features, labels and weights of some windows, as Darts gives them to an estimator."""
    features, labels = [], []
    for batch in map(windows.batch, np.array_split(rows, len(rows) // MIN_ROWS + 1)):
        assert batch.future_target is not None
        features.append(lagged_table(model, batch))
        labels.append(batch.future_target[:, -model.pred_dim :].reshape(len(features[-1]), -1))
    targets, weights = np.concatenate(labels), _label_weights(model, windows, rows).astype(np.float64)
    if targets.shape[1] == 1:
        targets, weights = targets[:, 0], weights[:, 0]
    table, targets = model._format_samples(np.concatenate(features), targets)
    return table, targets, weights if weighted else None
