"""Preprocessing: checks a table or images, and encodes them as numbers."""

import warnings
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype
from scipy.sparse import issparse

MAX_CATEGORIES = 256  # of one column; rarer ones count as missing
MEASURED_ROWS = 100_000
LINEAR_RANGE = 4  # standard deviations, beyond which a value grows with its logarithm
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_TIME_KINDS = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}

Table: TypeAlias = pd.DataFrame | np.ndarray  # an array has three or more axes, as images do


def as_table(X: Any) -> Table:
    """`X` as a DataFrame or an array, checked."""
    if issparse(X):
        raise TypeError("`X` is sparse, and dense data is required. Convert it with `X.toarray()`.")
    if not isinstance(X, pd.DataFrame):
        array = np.asarray(X)
        X = np.array(X, dtype=object) if array.dtype.kind in "US" else array  # a list may mix numbers and text
    if X.ndim < 2:
        raise ValueError(
            f"`X` must have a row for each sample and a column for each feature, received the shape {X.shape}. "
            "Reshape your data with `X.reshape(-1, 1)` for one feature, or `X.reshape(1, -1)` for one sample."
        )
    if 0 in X.shape:
        kind = "feature" if len(X) else "sample"
        raise ValueError(f"`X` has 0 {kind}(s) (shape={X.shape}) while a minimum of 1 is required.")
    return pd.DataFrame(X, copy=False) if X.ndim == 2 else X


@dataclass(frozen=True)
class ColumnEncoder:
    """Scales numbers, flags missing ones, and gives each category a column.

    `encode` keeps one code for each categorical column, so that only a batch is ever held as `dense` rows.

    Attributes
    ----------
    numeric, flagged
        The positions of the number columns, and of those among them that had missing values.
    categories
        The known values of every other column, by its position.
    """

    names: list[Any]
    numeric: list[int]
    flagged: list[int]
    centre: np.ndarray
    scale: np.ndarray
    categories: dict[int, list[Any]]

    @classmethod
    def fit(cls, table: pd.DataFrame) -> Self:
        """Learn the scaling of each number and the categories of each text column."""
        numeric, flagged, moments, categories = [], [], [], {}
        for position, (_, column) in enumerate(table.items()):
            if _is_categorical(column):
                categories[position] = _frequent_values(column)
                continue
            values = _numbers(column)
            numeric.append(position)
            moments.append(_centre_and_scale(values[~np.isnan(values)]))
            if 0 < np.isnan(values).sum() < len(values):
                flagged.append(position)
        centre, scale = np.reshape(moments, (-1, 2)).T
        return cls(table.columns.tolist(), numeric, flagged, centre.copy(), scale.copy(), categories)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of the network's inputs."""
        return (len(self.numeric) + len(self.flagged) + sum(map(len, self.categories.values())),)

    def encode(self, table: Table) -> np.ndarray:
        """A table as compact numbers, which `dense` expands one batch at a time."""
        if not isinstance(table, pd.DataFrame):
            raise ValueError(f"`X` has the shape {table.shape}, but the model was fitted on a table with two axes.")
        encoded = np.empty((len(table), len(self.numeric) + len(self.flagged) + len(self.categories)), np.float32)
        outputs = iter(encoded.T)
        for position, centre, scale in zip(self.numeric, self.centre, self.scale, strict=True):
            values = np.nan_to_num((_numbers(table.iloc[:, position]) - centre) / scale)
            inner = values.clip(-LINEAR_RANGE, LINEAR_RANGE)
            next(outputs)[:] = inner + np.sign(values) * np.log1p(np.abs(values - inner))
        for position in self.flagged:
            next(outputs)[:] = table.iloc[:, position].isna()
        for position, known in self.categories.items():
            next(outputs)[:] = _codes(table.iloc[:, position], known)
        return encoded

    def dense(self, encoded: np.ndarray) -> np.ndarray:
        """Encoded rows as the network's inputs."""
        plain = len(self.numeric) + len(self.flagged)
        sizes = map(len, self.categories.values())
        one_hot = [codes[:, None] == np.arange(size) for codes, size in zip(encoded.T[plain:], sizes, strict=True)]
        return np.concatenate([encoded[:, :plain], *one_hot], axis=1, dtype=np.float32)


@dataclass(frozen=True)
class ImageScaler:
    """Standardises samples with several axes by one centre and scale."""

    shape: tuple[int, ...]
    centre: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, images: np.ndarray, scaled: bool) -> Self:
        """Learn the shape of the images and, if `scaled`, their scaling."""
        raw = cls(images.shape[1:])
        if not scaled:
            return raw
        sample = raw.encode(images[:: max(len(images) // 1000, 1)]).astype(float)
        return cls(raw.shape, float(sample.mean()), float(sample.std()) or 1.0)

    def encode(self, images: Table) -> np.ndarray:
        """The images, checked."""
        if images.shape[1:] != self.shape:
            raise ValueError(f"Each sample of `X` has the shape {images.shape[1:]}, expected {self.shape} as in `fit`.")
        if images.dtype.kind not in "biuf" or not np.isfinite([images.min(), images.max()]).all():
            raise ValueError("`X` has more than two axes, so it must hold numbers only, without NaN or infinity.")
        return images

    def dense(self, encoded: np.ndarray) -> np.ndarray:
        """Encoded images as the network's inputs."""
        return (encoded.astype(np.float32) - self.centre) / self.scale


Features = ColumnEncoder | ImageScaler


def _is_categorical(column: pd.Series) -> bool:
    kind = infer_dtype(column)
    if kind in _TIME_KINDS:
        raise ValueError(
            f"Column {column.name!r} of `X` holds times. Name it as `domain_column`, or replace it with numbers such "
            "as the hour and the weekday."
        )
    if kind == "categorical":
        return True
    if is_numeric_dtype(column) or kind in NUMBER_KINDS:
        return False
    distinct = pd.Series(column.dropna().astype(str).unique())
    numbers = pd.to_numeric(distinct, errors="coerce")
    # Digits alone may be postcodes, but many numbers with fractions or a few words among them are a misread column.
    if numbers.count() > max(20, len(distinct) / 2) and (odd := numbers % 1 != 0).any():
        example = distinct[numbers.isna() if numbers.hasnans else odd].iloc[0]
        raise ValueError(
            f"Column {column.name!r} of `X` holds mostly numbers, but also the text {example!r}. Convert it with "
            "`pd.to_numeric`, or with `astype('category')` if these are categories."
        )
    return True


def _frequent_values(column: pd.Series) -> list[Any]:
    counts = column.value_counts()
    kept = counts[counts > 1].iloc[:MAX_CATEGORIES]
    if kept.sum() < counts.sum() / 2:
        problem = (
            f"Most values of column {column.name!r} of `X`, such as {counts.index[-1]!r}, are too rare to be categories"
        )
        without_letters = pd.Series(counts.index[:1000], dtype=str).str.fullmatch(r"[^A-Za-z]*\d[^A-Za-z]*")
        if without_letters.mean() > 0.5 and not isinstance(column.dtype, pd.CategoricalDtype):
            raise ValueError(f"{problem}. If they are numbers stored as text, convert them; if not, drop the column.")
        warnings.warn(f"{problem}, so the model ignores them.", stacklevel=4)
    return kept.index.tolist()


def _numbers(column: pd.Series) -> np.ndarray:
    if (kind := infer_dtype(column)) == "complex":
        raise ValueError(f"Complex data not supported, as in column {column.name!r} of `X`.")
    if kind in _TIME_KINDS:
        raise ValueError(f"Column {column.name!r} of `X` held numbers in `fit`, and now holds times.")
    try:
        values = pd.to_numeric(column.astype(object) if kind == "categorical" else column)
    except (TypeError, ValueError) as error:
        raise ValueError(f"Column {column.name!r} of `X` must hold numbers, as in `fit`: {error}.") from error
    values = values.to_numpy(float, na_value=np.nan)
    if np.isinf(values).any():
        raise ValueError(f"Column {column.name!r} of `X` holds infinity. Replace it with NaN, which means missing.")
    return values


def _codes(column: pd.Series, known: list[Any]) -> np.ndarray:
    codes = pd.Index(known, dtype=object).get_indexer(column.astype(object))
    if known and column.count() and codes.max() < 0:
        old, new = known[0], column.dropna().iloc[0]
        if isinstance(old, str) != isinstance(new, str):
            raise ValueError(f"Column {column.name!r} of `X` held values such as {old!r} in `fit`, and now {new!r}.")
    return codes


def _centre_and_scale(values: np.ndarray) -> tuple[float, float]:
    """A winsorised mean and deviation. A flag, or a column that is nearly constant, is scaled by its range."""
    if len(values) == 0:
        return 0.0, np.inf  # so that later values, of which nothing was learned, count for nothing
    low, high = values.min(), values.max()
    if low == high:
        return low, np.inf
    sample = np.random.default_rng(0).choice(values, MEASURED_ROWS) if len(values) > MEASURED_ROWS else values
    sample = sample.clip(*np.quantile(sample, [0.01, 0.99], method="nearest"))
    by_range = np.isin(sample, [low, high]).all() or np.ptp(sample) == 0
    return sample.mean(), high - low if by_range else sample.std()
