"""What the estimators share: reading X, y and the domains, predicting in bounded memory, and the saved format."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_extension_array_dtype
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.prompts import MIN_PERIODS
from darts_tdg.serialization import Versioned
from darts_tdg.tabular.data import RowDataset, chunks
from darts_tdg.tabular.domains import DomainAxis, Domains, extract_domains
from darts_tdg.tabular.features import ColumnEncoder, Features, ImageScaler, Table, as_table
from darts_tdg.tabular.migrations import MIGRATIONS
from darts_tdg.tabular.plots import Subplot, plot_classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_CLASSES = 1000
FULL_DOMAIN = 64  # rows, with which a domain counts however large the others are
MAX_SUBPLOTS = 12


@dataclass(frozen=True)
class EstimatorState:
    """Everything that an estimator has learned. `target` holds the classes, or the centre and scale of a regression."""

    features: Features
    domains: Domains
    target: np.ndarray
    model: Any
    remark: str | None


@dataclass(frozen=True)
class TrainingSet:
    """The encoded rows of one fit. `sources` are the domains that show the drift, or empty if they are too few."""

    samples: Samples
    sources: list[Samples]
    shape: tuple[int, ...]
    n_outputs: int
    per_year: int | None


class DomainEstimator(Versioned, BaseEstimator, ABC):
    """The base class of the estimators.

    `_fit_model` returns a `_model_class`, which has `outputs` (logits or standardised targets), `pooled`, `check`,
    and `pack` and `unpack` for the saved format.
    """

    migrations = MIGRATIONS
    period: Period | None
    domain_column: Any
    fallback: bool
    _state: EstimatorState
    _model_class: ClassVar[Any]
    _method: ClassVar[str]  # its name in messages

    # With scikit-learn's metadata routing, every method that takes `domains` gets them without being asked to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"domains": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"domains": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"domains": True}

    def fit(self, X: Any, y: Any, domains: Any = None) -> Self:
        """Fit the model on rows in any order.

        Parameters
        ----------
        X
            A DataFrame or array. Categories, text, NaN and any units are fine. With more than two axes, images.
        y
            One label for each row.
        domains
            One domain for each row, unless `domain_column` names them: numbers, dates or an ordered Categorical.
            With `period`, timestamps.
        """
        self._check_parameters()
        whole = as_table(X)
        table, labels = extract_domains(whole, domains, self.domain_column)
        validate_data(BaseEstimator(), table, skip_check_array=True)  # bad column names must not wait for training
        y = self._check_y(y, len(table))
        target, known = self._fit_target(y), Domains.fit(labels, self.period)
        features = ColumnEncoder.fit(table) if table.ndim == 2 else ImageScaler.fit(table, self._scales_images)
        if 0 in features.shape:
            raise ValueError("No column of `X` is of use: each holds text of which no value occurs twice.")
        periods = known.number(labels, len(y)) if labels is not None else np.zeros(len(y), np.int64)
        samples = RowDataset(features, features.encode(table), self._encode_target(y, target), periods).samples()
        sources, remark = self._source_domains(samples, known)
        if remark:
            warnings.warn(remark, stacklevel=2)
        model = self._fit_model(TrainingSet(samples, sources, features.shape, self._n_outputs(target), known.per_year))
        if whole.ndim == 2 and not all(isinstance(name, str) for name in whole):
            whole = np.empty((0, whole.shape[1]))  # a named domain column may stand among numbered features
        validate_data(self, whole, skip_check_array=True)
        self._state = EstimatorState(features, known, target, model, remark)
        return self

    @property
    def n_domains_(self) -> int:
        """How many domains the model has learned from."""
        return len(self._state.domains.numbers)

    @property
    def pooled_(self) -> bool:
        """Whether the model has fallen back to pooled training, and so treats all domains alike."""
        return self._state.model.pooled

    def summary(self) -> str:
        """Say whether the model uses its method or pooled training, and why."""
        check_is_fitted(self)
        if self._state.remark:
            return self._state.remark
        used = f"It has seen {self.n_domains_} domains, and uses {'pooled training' if self.pooled_ else self._method}."
        check = self._state.model.check
        return f"{used} {check.describe(self._method)}" if check else used

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_state")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.three_d_array = True
        return tags

    def _pack(self) -> dict[str, Any]:
        """No class of this package is pickled but the estimator's own, so all others are free to change."""
        saved = dict(vars(self))
        if state := saved.pop("_state", None):
            kind = "columns" if isinstance(state.features, ColumnEncoder) else "images"
            parts = {kind: vars(state.features), "domains": asdict(state.domains), "model": state.model.pack()}
            saved["_fitted"] = parts | {"target": state.target, "remark": state.remark}
        return saved

    def _unpack(self, saved: dict[str, Any]) -> None:
        if parts := saved.pop("_fitted", None):
            features = ColumnEncoder(**parts["columns"]) if "columns" in parts else ImageScaler(**parts["images"])
            domains = Domains(**parts["domains"] | {"axis": DomainAxis(**parts["domains"]["axis"])})
            model = self._model_class.unpack(parts["model"])
            saved["_state"] = EstimatorState(features, domains, parts["target"], model, parts["remark"])
        self.__dict__.update(saved)

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _fit_target(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _encode_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _fit_model(self, data: TrainingSet) -> Any: ...

    @property
    def _scales_images(self) -> bool:
        return True

    def _n_outputs(self, target: np.ndarray) -> int:
        return len(target) if is_classifier(self) else 1

    def _source_domains(self, samples: Samples, known: Domains) -> tuple[list[Samples], str | None]:
        """The domains large enough to stand for their time, unlike a month just begun. If too few, none and why."""
        domains = samples.split()
        least = min(FULL_DOMAIN, np.median([len(own) for own in domains]) / 2)
        full = [own for own in domains if len(own) >= least]
        if len(full) >= (needed := MIN_PERIODS + bool(self.fallback)):
            return full, None
        had = "no `domains`" if known.axis.kind == "absent" else str(len(full))
        if tiny := len(known.numbers) - len(full):
            had += f", and {tiny} with too few rows"
        return [], f"Fell back to pooled training: {self._method} takes {needed} domains, and `fit` had {had}."

    def _check_y(self, y: Any, rows: int) -> np.ndarray:
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        if (missing := np.flatnonzero(pd.isna(np.asarray(y, dtype=object)))).size:
            raise ValueError(f"`y` is NaN or missing in {len(missing)} rows, first in row {missing[0]}. Drop them.")
        # pandas' own types would turn into floats.
        y = column_or_1d(y.to_numpy(object) if is_extension_array_dtype(y) else y, warn=True)
        if len(y) != rows:
            raise ValueError(f"`X` and `y` have inconsistent numbers of samples: {rows} and {len(y)}.")
        return pd.Series(y).infer_objects().to_numpy() if y.dtype == object else y

    def _check_X(self, X: Any, domains: Any) -> tuple[Table, pd.Series | None]:
        """Check rows for a fitted model. They may lack the domain column, and have their columns in any order."""
        check_is_fitted(self)
        table, column = as_table(X), self.domain_column
        names = getattr(self._state.features, "names", [])
        if isinstance(column, Integral) and table.shape[1] == len(names):
            column = None
        table, labels = extract_domains(table, domains, column, optional=True)
        if names and isinstance(X, pd.DataFrame) and isinstance(table, pd.DataFrame) and set(table) == set(names):
            table = table[names]
        expected = self
        if names and self.domain_column is not None:  # `feature_names_in_` has the domain column, and `table` has not
            expected = object.__new__(type(self))
            validate_data(expected, pd.DataFrame(columns=names), skip_check_array=True)
        validate_data(expected, table, reset=False, skip_check_array=True)
        return table, labels

    def _dense_chunks(self, table: Table) -> Iterator[tuple[slice, np.ndarray]]:
        features = self._state.features
        encoded = features.encode(table)
        return ((part, features.dense(encoded[part])) for part in chunks(len(table), features.shape))

    def _outputs(self, X: Any, domains: Any) -> np.ndarray:
        table, labels = self._check_X(X, domains)
        periods = self._state.domains.number(labels, len(table))
        # Filled in place: small results kept between large temporaries would stop the heap from shrinking.
        outputs = np.empty((len(table), self._n_outputs(self._state.target)))
        for part, x in self._dense_chunks(table):
            outputs[part] = self._state.model.outputs(x, periods[part])
        return outputs


class DomainClassifier(ClassifierMixin, DomainEstimator):
    """What the classifiers share: the classes, and predictions from logits."""

    __metadata_request__predict_proba: ClassVar[dict[str, bool]] = {"domains": True}

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted, in the order of the columns of `predict_proba`."""
        return self._state.target

    def predict_proba(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predict the probability of each of `classes_` for each row.

        Parameters
        ----------
        X, domains
            As in `predict`.
        """
        return softmax(self._outputs(X, domains), axis=1)

    def predict(self, X: Any, domains: Any = None) -> np.ndarray:
        """Predict the class of each row.

        Parameters
        ----------
        X
            Rows with the columns of `fit`.
        domains
            One domain for all rows, or one for each. Without these or a domain column, the domain after the last seen.
        """
        outputs = self._outputs(X, domains)
        return self.classes_[outputs.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None, domains: Any = None) -> float:
        """Return the accuracy of `predict`.

        Parameters
        ----------
        X, domains
            As in `predict`.
        y, sample_weight
            The true label of each row, and optionally its weight.
        """
        predicted = self.predict(X, domains)
        return accuracy_score(self._check_y(y, len(predicted)), predicted, sample_weight=sample_weight)

    def plot_boundaries(self, X: Any, y: Any, domains: Any = None) -> "Figure":
        """Plot the rows of each of their last twelve domains over its decision regions.

        Parameters
        ----------
        X, y, domains
            Rows with exactly two numeric features, their labels, and their domains as in `predict`.
        """
        table, labels = self._check_X(X, domains)
        features = self._state.features
        if not isinstance(features, ColumnEncoder) or len(features.numeric) != 2 or features.categories:
            raise ValueError("Boundaries can be drawn for exactly two numeric features.")
        y, periods = self._check_y(y, len(table)), self._state.domains.number(labels, len(table))

        def predict(period: int, points: np.ndarray) -> np.ndarray:
            x = features.dense(features.encode(pd.DataFrame(points)))
            return self._state.model.outputs(x, np.full(len(x), period)).argmax(axis=1)

        titles = pd.Series("Next", range(len(y))) if labels is None else labels
        points = pd.DataFrame(table).to_numpy(float, na_value=np.nan)
        subplots: list[Subplot] = []
        for period in np.unique(periods)[-MAX_SUBPLOTS:]:
            own = periods == period
            title = f"Domain {titles[own].min()}".removesuffix(" 00:00:00")
            subplots.append((title, points[own], y[own], partial(predict, period)))
        axis_labels = [name if isinstance(name, str) else f"Column {name}" for name in pd.DataFrame(table)]
        return plot_classes(subplots, self.classes_, axis_labels, shared=False)

    def _fit_target(self, y: np.ndarray) -> np.ndarray:
        if y.dtype == object and not all(isinstance(label, str) for label in pd.unique(y)):
            raise ValueError(
                "Unknown label type: `y` is neither all text nor all numbers. Convert it with `astype(str)`."
            )
        check_classification_targets(y)
        classes = np.sort(pd.unique(y)).astype(y.dtype)
        if len(classes) == 1:
            raise ValueError(f"`y` holds one class only, {classes.tolist()[0]!r}. A classifier needs at least two.")
        if len(classes) > MAX_CLASSES:
            raise ValueError(f"`y` holds {len(classes):,} classes, and the limit is {MAX_CLASSES:,}.")
        return classes

    def _encode_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray:
        numbers = pd.Index(target).get_indexer(y)
        if numbers.min() < 0:
            new = y[numbers < 0].tolist()[0]
            raise ValueError(f"`y` holds the class {new!r}, which `fit` did not see. Call `fit` on all the data.")
        return numbers.astype(np.int64)
