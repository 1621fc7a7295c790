"""What the estimators share: reading X, y and the domains, fitting and updating the model, and the saved format."""

import warnings
from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_extension_array_dtype
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from darts_tdg.periods import Period
from darts_tdg.prompting.data import Samples
from darts_tdg.prompting.prompts import MIN_PERIODS
from darts_tdg.prompting.training import Runner, seeded
from darts_tdg.serialization import Versioned, fields_of
from darts_tdg.tabular.data import RowDataset, held_out_domains, is_full, resampled
from darts_tdg.tabular.domains import DomainAxis, Domains, extract_domains
from darts_tdg.tabular.features import ColumnEncoder, Features, ImageScaler, Table, as_table
from darts_tdg.tabular.head_inputs import WAVES
from darts_tdg.tabular.ledger import Ledger, fingerprints
from darts_tdg.tabular.migrations import MIGRATIONS
from darts_tdg.tabular.model import METHOD, HeadSettings, TableModel, outputs_of
from darts_tdg.tabular.weighting import Weighting, checked_weights

TRIAL_ROWS = 8192  # of each
_CORRECTIONS = {
    "generic": "the generic head",
    "seasonal": "the seasonal head",
    "recent": "the recent heads",
    "trend": "the trend of the heads",
    "refitted": "a model of recent domains alone",
    "simulated": "the head of the simulated next domain",
    "shrinking": "shrinkage",
}


@dataclass(frozen=True)
class EstimatorState:
    """All that an estimator has learned. `target` holds the classes, or a regression's centre, scale and floor."""

    features: Features
    domains: Domains
    target: np.ndarray
    model: TableModel
    remark: str | None
    weighting: Weighting
    ledger: Ledger


@dataclass(frozen=True)
class TrainingSet:
    """The encoded rows of one fit. `sources` are the domains that show the drift, or empty if they are too few."""

    samples: Samples
    sources: list[Samples]
    shape: tuple[int, ...]
    n_outputs: int
    per_year: int | None
    target: np.ndarray
    as_frame: bool


class DomainEstimator(Versioned, BaseEstimator, ABC):
    """The base class of the estimators.

    `_fit_pair` returns two of the `_model_class`, which has `outputs` (logits or standardised targets), `updated`,
    `pooled`, and `pack` and `unpack` for the saved format.
    """

    migrations = MIGRATIONS
    period: Period | None
    domain_column: Any
    fallback: bool
    _state: EstimatorState
    _model_class: ClassVar[Any]
    _method: ClassVar[str]  # its name in messages
    _least_domains: ClassVar[int] = 2  # from which the method can be fitted

    # With scikit-learn's metadata routing, every method that takes `domains` gets them without being asked to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"domains": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"domains": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"domains": True}

    def fit(self, X: Any, y: Any, domains: Any = None, sample_weight: Any = None) -> Self:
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
        sample_weight
            How much each row counts.

        Notes
        -----
        **Domains.** Each distinct number or date is one. 202403, 20241 and 20240315 are read as a year with its month
        or week, quarter or date. Text such as "2024Q1" or "batch 12" is ordered likewise, and "March" is refused. The
        step between labels says how far ahead a later one lies, so number business days consecutively. A domain under
        64 rows and half the usual size barely moves the next prompt. Beyond the next domain, prompts fade by 15% each.

        **Too few domains.** DDA and the networks need four, or three without `fallback`, and other bases two. With
        fewer, `fit` warns and serves the base. Otherwise it also trains three copies of the base, to see its errors on
        unseen domains. A base that cannot be refitted gets its prompts from the first `update`.

        **Input.** Numbers are standardised, NaN becomes the mean with a flag, and text is one-hot encoded, up to 256
        values. Columns are matched by name. Infinity, dates and numbers stored as text are errors, except with your own
        base, whose prompts pass over them. Sparse matrices are refused. The limits are 1,000 classes and 1,000 domains,
        and for linear DDA about 1,300 features in 100 domains.

        **The base's aim** is kept: its class weights, or its median or quantile. For a custom loss or resampling, set
        `class_weight` or `loss` yourself. A target that has never been negative is not predicted to be.

        **What is saved** of your rows: sums, and an 8-byte hash of each. DDA also keeps about 2,000 rows' features.
        """
        self._check_parameters()
        whole = as_table(X)
        table, labels = extract_domains(whole, domains, self.domain_column)
        validate_data(BaseEstimator(), table, skip_check_array=True)  # bad column names must not wait for training
        y = self._check_y(y, len(table))
        target, known = self._fit_target(y), Domains.fit(labels, self.period)
        features = self._fit_features(table)
        periods = known.number(labels, len(y)) if labels is not None else np.zeros(len(y), np.int64)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(y))
        encoded = self._encode_target(y, target)
        weighting, given = self._fit_weighting(encoded, weights, target)
        raw = (self._base_table(whole, table), y, given)
        rows = RowDataset(features, features.encode(table), encoded, periods, weighting(encoded, weights), *raw)
        sources, remark = self._source_domains(samples := rows.samples(), known)
        if remark:
            warnings.warn(remark, stacklevel=2)
        shapes = features.shape, self._n_outputs(target)
        data = TrainingSet(samples, sources, *shapes, known.per_year, target, isinstance(X, pd.DataFrame))
        model, ledger = self._fit_model(data), Ledger().with_rows(_fingerprints(rows, table), periods, named=True)
        if whole.ndim == 2 and not all(isinstance(name, str) for name in whole):
            whole = np.empty((0, whole.shape[1]))  # a named domain column may stand among numbered features
        validate_data(self, whole, skip_check_array=True)
        self._state = EstimatorState(features, known, target, model, remark, weighting, ledger)
        return self

    def update(self, X: Any, y: Any, domains: Any = None, sample_weight: Any = None) -> Self:
        """Learn from newly labelled rows. The base stays frozen, and a failure changes nothing.

        Parameters
        ----------
        X, y
            The rows and their labels. Those that the model has learned already are skipped.
        domains
            One domain for all rows, or one for each. Without these or a domain column, the rows start the next domain,
            and later calls add to that until it has the usual size.
        sample_weight
            How much each row counts, on the scale that `fit` had.

        Notes
        -----
        Where rows are often equal, only a batch of 16 or more is recognised as repeated. Labels for a domain before the
        last two full ones reach only the generic, seasonal and recent heads.
        """
        table, labels = self._check_X(X, domains)
        state, y = self._state, self._check_y(y, len(table))
        if state.model.mix is None and state.model.pooled:
            raise ValueError(f"There are no prompts to update. {self.summary()} Call `fit` on all the data.")
        encoded = self._encode_target(y, state.target)
        weights = state.weighting(encoded, None if sample_weight is None else checked_weights(sample_weight, len(y)))
        if labels is None and state.ledger.has_room(len(y)):
            known, periods = state.domains, np.full(len(y), state.domains.next - 1)
        else:
            known, periods = state.domains.extended(labels, len(y))
        raw = self._base_table(as_table(X), table)
        rows = RowDataset(state.features, state.features.encode(table), encoded, periods, weights, raw)
        prints, samples = _fingerprints(rows, table), rows.samples()
        new = ~state.ledger.repeats(prints, None if labels is None else periods)
        if samples := samples.where(new[samples.rows]):
            with seeded(self._seed()):
                model = state.model.updated(samples, self._runner())
            ledger = state.ledger.with_rows(prints[new], periods[new], named=labels is not None)
            target = self._updated_target(y, state.target)
            self._state = replace(state, domains=known, target=target, model=model, remark=None, ledger=ledger)
        return self

    @property
    def n_domains_(self) -> int:
        """How many domains the model has learned from."""
        return len(self._state.domains.numbers)

    @property
    def pooled_(self) -> bool:
        """Whether later domains get no correction, but the outputs of the model of the pooled rows."""
        return self._state.model.pooled

    def summary(self) -> str:
        """Say how the model predicts the next domain: the weight of each kind of correction in the mix."""
        check_is_fitted(self)
        if self._state.remark:
            return self._state.remark
        seen, names = f"It has seen {self.n_domains_} domains", _CORRECTIONS | {METHOD: self._method}
        if not (shares := self._state.model.shares()):
            return f"{seen}, and uses {'pooled training' if self.pooled_ else self._method}."
        mix = ", ".join(f"{share:.2f} x {names[kind]}" for kind, share in shares.items())
        return f"{seen}, and corrects pooled training by {mix}."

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
            records = {"weighting": fields_of(state.weighting), "ledger": fields_of(state.ledger)}
            saved["_fitted"] = parts | {"target": state.target, "remark": state.remark} | records
        return saved

    def _unpack(self, saved: dict[str, Any]) -> None:
        if parts := saved.pop("_fitted", None):
            features = ColumnEncoder(**parts["columns"]) if "columns" in parts else ImageScaler(**parts["images"])
            domains = Domains(**parts["domains"] | {"axis": DomainAxis(**parts["domains"]["axis"])})
            model = TableModel.unpack(parts["model"], self._model_class)
            records = Weighting(**parts["weighting"]), Ledger(**parts["ledger"])
            saved["_state"] = EstimatorState(features, domains, parts["target"], model, parts["remark"], *records)
        self.__dict__.update(saved)

    @abstractmethod
    def _check_parameters(self) -> None: ...

    @abstractmethod
    def _fit_target(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _encode_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _fit_pair(self, data: TrainingSet, seed: int, pooled: bool) -> tuple[Any, Any]:
        """The model of the `pooled` rows, if it is asked for, and the method's, if there are source domains."""

    def _fit_model(self, data: TrainingSet) -> TableModel:
        """A trial on the earlier domains teaches the mix on the later ones."""
        seed, domains = self._seed(), data.sources

        def fitted(samples: Samples, sources: list[Samples]) -> TableModel:
            drawn = replace(data, samples=resampled(samples), sources=[resampled(own) for own in sources])
            pair = self._fit_pair(drawn, seed, pooled=self.fallback or not sources)
            if not self.fallback:
                return TableModel(*pair)
            model = TableModel.mixed(*pair, self._head_settings(data))
            model = model.with_heads(samples, outputs := outputs_of(model.base, samples))
            return model.learned(samples, outputs, tested=False) if sources else model

        model = fitted(data.samples, domains)
        if not (self.fallback and domains):
            return model
        count = max(len(domains) - self._tested_domains(len(domains)), self._least_domains)
        earlier = data.samples.periods < domains[count].periods[0]
        trial = fitted(data.samples.where(earlier), domains[:count])
        with seeded(seed):
            for own in domains[count:]:
                trial = trial.updated(own.thinned(TRIAL_ROWS), self._runner())
        return replace(model, mix=trial.mix)

    def _tested_domains(self, count: int) -> int:
        """A network needs most domains to train on."""
        return held_out_domains(count)

    @property
    def _loss(self) -> str:
        return "log_loss"

    def _head_settings(self, data: TrainingSet) -> HeadSettings:
        return HeadSettings(self._loss, data.per_year, WAVES)

    def _fit_features(self, table: Table) -> Features:
        features = ColumnEncoder.fit(table) if table.ndim == 2 else ImageScaler.fit(table, self._scales_images)
        if 0 in features.shape:
            raise ValueError("No column of `X` is of use: each holds text of which no value occurs twice.")
        return features

    def _fit_weighting(
        self, y: np.ndarray, weights: np.ndarray | None, target: np.ndarray
    ) -> tuple[Weighting, np.ndarray | None]:
        """How rows count, and the weights that the user's own estimator is given."""
        return Weighting.fit(y, weights, None, target), weights

    def _base_table(self, whole: Table, table: Table) -> Table:
        """What the user's own estimator reads: the `table` of features, or the `whole` one with the domain column."""
        return table

    def _updated_target(self, y: np.ndarray, target: np.ndarray) -> np.ndarray:
        return target

    def _needed_domains(self, rows: Samples) -> int:
        return MIN_PERIODS + bool(self.fallback)

    def _seed(self) -> int:
        return int(check_random_state(getattr(self, "random_state", 0)).randint(2**31 - 1))

    def _runner(self) -> Runner | None:
        return None

    @property
    def _scales_images(self) -> bool:
        return True

    def _n_outputs(self, target: np.ndarray) -> int:
        return len(target) if is_classifier(self) else 1

    def _source_domains(self, samples: Samples, known: Domains) -> tuple[list[Samples], str | None]:
        """The domains large enough to stand for their time, unlike a month just begun. If too few, none and why."""
        domains = samples.split()
        usual = float(np.median([len(own) for own in domains]))
        full = [own for own in domains if is_full(len(own), usual)]
        if len(full) >= (needed := self._needed_domains(samples)):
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

    def _unlabelled(self, whole: Table, table: Table, periods: np.ndarray) -> Samples:
        features, raw = self._state.features, self._base_table(whole, table)
        rows = RowDataset(features, features.encode(table), 0 * periods, periods, table=raw)
        return Samples(rows, np.arange(len(table)), periods)

    def _outputs(self, X: Any, domains: Any) -> np.ndarray:
        table, labels = self._check_X(X, domains)
        periods = self._state.domains.number(labels, len(table)) - (labels is None and self._state.ledger.has_room())
        return self._state.model.outputs(self._unlabelled(as_table(X), table, periods))


def _fingerprints(rows: RowDataset, table: Table) -> np.ndarray:
    """The encoding may leave out what only the user's own estimator reads, so that is added as text."""
    prints = fingerprints(rows.encoded, rows.y)
    if isinstance(rows.features, ColumnEncoder) and not rows.features.strict:
        text = pd.DataFrame(table).select_dtypes(exclude=["number", "bool", "category"])
        return prints + pd.util.hash_pandas_object(text.astype(str), index=False).to_numpy() if text.size else prints
    return prints
