"""Preprocessing: checks a table or images, and encodes them as numbers."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from scipy.sparse import issparse
from sklearn.impute import MissingIndicator
from sklearn.preprocessing import MinMaxScaler, OrdinalEncoder, StandardScaler
from sklearn.utils import resample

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

    scikit-learn's transformers learn the fields, but are not kept: a saved model must open in any of its versions.
    """

    names: list[Any]
    numeric: list[int]  # the positions of the number columns
    flagged: list[int]  # and of those among them that had missing values
    centre: np.ndarray
    scale: np.ndarray
    categories: dict[int, list[Any]]  # the known values of each text column, by its position
    strict: bool = True

    @classmethod
    def fit(cls, table: pd.DataFrame, strict: bool = True) -> Self:
        """Learn the scaling and the categories. Unless `strict`, bad columns are left out and bad values missing."""
        numeric, categories = [], {}
        for position, (_, column) in enumerate(table.items()):
            if infer_dtype(column) in NUMBER_KINDS:
                numeric.append(position)
                continue
            with suppress(*() if strict else (TypeError, ValueError)):
                categories[position] = _categories(column, strict)
        gaps, centre, scale = _scaling(_numbers(table, numeric, strict)) if numeric else np.empty((3, 0))
        return cls(table.columns.tolist(), numeric, [numeric[at] for at in gaps], centre, scale, categories, strict)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of the network's inputs."""
        return (len(self.numeric) + len(self.flagged) + sum(map(len, self.categories.values())),)

    def encode(self, table: Table) -> np.ndarray:
        """A table as compact numbers, with one code for a category, which `dense` expands one batch at a time."""
        if not isinstance(table, pd.DataFrame):
            raise ValueError(f"`X` has the shape {table.shape}, but the model was fitted on a table with two axes.")
        values = _numbers(table, self.numeric, self.strict)
        missing = np.isnan(values)
        values -= self.centre
        values /= self.scale
        values[missing] = 0
        far = (values > LINEAR_RANGE) | (values < -LINEAR_RANGE)
        values[far] = np.sign(values[far]) * (LINEAR_RANGE + np.log1p(np.abs(values[far]) - LINEAR_RANGE))
        codes = [_codes(table.iloc[:, at], known, self.strict)[:, None] for at, known in self.categories.items()]
        flags = missing[:, np.isin(self.numeric, self.flagged)]
        return np.ascontiguousarray(np.hstack([values, flags, *codes], dtype=np.float32))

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


def _scaling(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns with gaps, and a winsorised mean and deviation. Flags and nearly constant columns get their range."""
    values[:, np.isnan(values).all(axis=0)] = 0
    ends = MinMaxScaler().fit(values)
    sample = resample(values, n_samples=MEASURED_ROWS, random_state=0) if len(values) > MEASURED_ROWS else values
    low, high = pd.DataFrame(sample).quantile([0.01, 0.99], interpolation="nearest").to_numpy()
    sample = sample.clip(low, high)
    scaler = StandardScaler().fit(sample)
    by_range = (low == high) | ~((sample > ends.data_min_) & (sample < ends.data_max_)).any(axis=0)
    scale = np.where(by_range, ends.data_range_, np.sqrt(scaler.var_))
    scale[scale == 0] = np.inf  # so that later values, of which nothing was learned, count for nothing
    return MissingIndicator().fit(values).features_, np.nan_to_num(scaler.mean_), scale


def _categories(column: pd.Series, strict: bool) -> list[Any]:
    """The frequent values of a column, the commonest first. One that does not hold categories is an error."""
    name, kind = f"Column {column.name!r} of `X`", infer_dtype(column)
    if kind in _TIME_KINDS:
        raise ValueError(f"{name} holds times. Name it as `domain_column`, or replace it with numbers, like the hour.")
    if kind == "complex":
        raise ValueError(f"Complex data not supported. {name} holds some.")
    try:
        codes, values = pd.factorize(column.dropna())  # since scikit-learn refuses text among numbers
    except TypeError as error:
        raise TypeError(f"{name} must hold numbers or text: {error}.") from error
    if values.empty:
        return []
    text = pd.Series([] if kind == "categorical" else values, dtype=object).astype(str)
    numbers = pd.to_numeric(text, errors="coerce")
    # Digits alone may be postcodes, but many numbers with fractions or a few words among them are a misread column.
    if numbers.count() > max(20, len(text) / 2) and (odd := numbers % 1 != 0).any():
        example = text[numbers.isna() if numbers.hasnans else odd].iloc[0]
        advice = "Convert it with `pd.to_numeric`, or with `astype('category')` if these are categories."
        raise ValueError(f"{name} holds mostly numbers, but also the text {example!r}. {advice}")
    encoder = OrdinalEncoder(min_frequency=2, max_categories=MAX_CATEGORIES + 1).fit(codes[:, None])
    if (rare := encoder.infrequent_categories_[0]) is not None and np.isin(codes, rare).mean() > 0.5:
        problem = f"{name} holds mostly values that are too rare to be categories, such as {values[rare[-1]]!r}"
        if not strict or text[:1000].str.fullmatch(r"[^A-Za-z]*\d[^A-Za-z]*").mean() > 0.5:
            raise ValueError(f"{problem}. If they are numbers stored as text, convert them; if not, drop the column.")
        warnings.warn(f"{problem}, so the model ignores them.", stacklevel=4)
    return values[pd.Series(codes).value_counts().index.drop([] if rare is None else rare)].tolist()


def _numbers(table: pd.DataFrame, positions: list[int], strict: bool) -> np.ndarray:
    """The number columns as one new array."""
    table = table.iloc[:, positions]
    for at in [at for at, dtype in enumerate(table.dtypes) if dtype.kind not in "biuf"]:
        column = table.iloc[:, at].astype(object)
        numbers = pd.to_numeric(column.astype(str) if infer_dtype(column) == "complex" else column, errors="coerce")
        if strict and len(bad := column[numbers.isna() & column.notna()]):
            raise ValueError(f"Column {column.name!r} of `X` must hold numbers, as in `fit`, not {bad.iloc[0]!r}.")
        table.isetitem(at, numbers)
    values = table.to_numpy(float, copy=True)
    if (infinite := np.isinf(values)).any() and strict:
        name = table.columns[infinite.any(axis=0)].tolist()[0]
        raise ValueError(f"Column {name!r} of `X` holds infinity. Replace it with NaN, which means missing.")
    values[infinite] = np.nan
    return values


def _codes(column: pd.Series, known: list[Any], strict: bool) -> np.ndarray:
    codes = pd.Index(known, dtype=object).get_indexer(column.astype(object))
    if strict and known and column.count() and codes.max() < 0:
        old, new = known[0], column.dropna().iloc[0]
        if isinstance(old, str) != isinstance(new, str):
            raise ValueError(f"Column {column.name!r} of `X` held values such as {old!r} in `fit`, and now {new!r}.")
    return codes
