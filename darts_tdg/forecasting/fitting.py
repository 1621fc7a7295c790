"""`fit`: from a panel to a model's state."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np
from darts import TimeSeries
from darts.utils.data.torch_datasets.utils import FEATURE_FIELDS, TorchTrainingSample

from darts_tdg import wording
from darts_tdg.forecasting.auto import check_prompts, with_auto_prompts
from darts_tdg.forecasting.bases.spec import BaseSpec
from darts_tdg.forecasting.bases.torch_base import WindowSource
from darts_tdg.forecasting.bases.training import FitOptions
from darts_tdg.forecasting.bases.training_set import TrainingSet
from darts_tdg.forecasting.fitted import FitReport
from darts_tdg.forecasting.panel.names import SeriesNames
from darts_tdg.forecasting.panel.notes import note_glitches
from darts_tdg.forecasting.panel.panel import Panel, between
from darts_tdg.forecasting.panel.scaling import Scaling
from darts_tdg.forecasting.panel.schema import Schema
from darts_tdg.forecasting.panel.screening import Screen
from darts_tdg.forecasting.panel.shape import WindowShape
from darts_tdg.forecasting.panel.windows import Windows
from darts_tdg.forecasting.state import ModelConfig, ModelState, Spans
from darts_tdg.forecasting.watch import Watch
from darts_tdg.losses import LossTraits, loss_traits
from darts_tdg.periods import Timeline
from darts_tdg.prompting.training import Runner
from darts_tdg.units import location_outputs

MAX_PERIODS = 2000


def fit(config: ModelConfig, given: Panel, validation: Panel | None, options: FitOptions, runner: Runner) -> ModelState:
    """Train the base unless it came trained, freeze it, and learn the prompts.

    Parameters
    ----------
    config
        The forecaster's settings.
    given
        The training data.
    validation
        Decides on early stopping, in place of blocks that are held out of `given`.
    options
        The other arguments of `TemporalPromptForecaster.fit`.
    runner
        Runs the stages of training.
    """
    # Settle the defaults, and check the data.
    given = _from_covariates(given)
    spec = config.spec_for(given)
    model, dtype = spec.model(), spec.dtype(runner.trainer_kwargs.get("precision"))
    shape = WindowShape.of(model)
    loss = loss_traits(None if model.likelihood else spec.params.get("loss_fn"), shape.horizon)
    moves = bool(config.quantiles) or any(location_outputs(model.likelihood))
    has_heads = config.method.learns_heads and loss.compares_values and moves
    schema = _checked_schema(spec, model, given, has_heads)
    check_prompts(config, has_heads, shape, schema.freq)
    screen, clean = Screen.of(schema.freq, shape).cleaned(given.with_weights(), settled=True)
    static, panel = bool(schema.static_covariates), long_enough(clean, shape, "series")

    # Cut it into windows, and scale those.
    encoders = copy.deepcopy(spec.trained["encoders"]) if spec.trained else model.initialize_encoders()
    encoded = panel.encoded(encoders)
    timeline = Timeline(config.period_for(panel), panel.start, schema.freq, panel.start, panel.time_zone)
    note_glitches(given, clean, timeline)
    windows = Windows.of(encoded, shape, timeline, static)
    roles = [role for role in windows.values if role == "series" or not has_heads or _reads(spec, model, role)]
    scaling, missing = _fit_scaling(spec, model, loss, encoded, windows)
    rows, periods, candidates = _usable_rows("series", windows, options.stride, options.max_samples_per_ts)
    first = periods[0]  # which gets the number 0
    timeline = replace(timeline, first_origin=timeline.period_start(first))
    rows, windows = rows[windows.periods[rows] >= first], replace(windows, periods=windows.periods - first)
    source = WindowSource.of(windows.only(roles), scaling, dtype)
    checks = None
    if validation is not None:
        schema.check(validation)
        _, checked_clean = screen.cleaned(validation.with_weights(), settled=True)
        note_glitches(validation, checked_clean, timeline)
        validation = long_enough(checked_clean, shape, "val_series")
        checked = Windows.of(validation.encoded(encoders), shape, timeline, static)
        held_out, *_ = _usable_rows("val_series", checked, options.stride)
        checks = WindowSource.of(checked.only(roles), scaling, dtype).windows, held_out
    periods, skipped = [period - first for period in periods], candidates - len(rows)
    check_period_count(periods[-1] + 1)
    note_gaps(missing, skipped, candidates)

    # Train the base, and then the prompts.
    sample_shapes = _sample_shapes(spec, schema, source.windows, rows[0])
    training_set = TrainingSet(
        encoded.only(roles),
        schema,
        sample_shapes,
        source.windows,
        rows,
        checks,
    )
    trained = spec.train(training_set, options, runner, auto=config.method.name == "auto")

    ends = [panel.end, validation and validation.end, spec.trained and spec.trained["cutoff"]]
    cutoff = max(end for end in ends if isinstance(end, type(panel.end)))
    val_length = 0 if validation is None else max(map(len, validation.series)) - shape.min_training_look_back
    state = ModelState(
        spec=spec,
        sample_shapes=sample_shapes,
        base=trained.base,
        prompts=None,
        mixed=None,
        schema=schema,
        encoders=encoders,
        screen=screen,
        scaling=scaling,
        timeline=timeline,
        names=SeriesNames.of(given.series),
        seen={name: real_spans(one, shape.min_length) for name, one in zip(panel.names, panel.series, strict=True)},
        lowest=dict(zip(given.names, map(_lowest, clean.series), strict=True)) if loss.compares_values else None,
        history=None,
        watch=Watch.of(panel, timeline.tz),
        fit_arguments=options.arguments() | {"val_length": val_length},
        report=FitReport(cutoff, periods, len(rows), skipped, missing, trained.batches, None, runner.seconds),
    )

    def with_network_prompts(state: ModelState) -> ModelState:
        if (network := state.base.network) is None or not state.base.takes_codes:
            return state
        data = source.training_data(rows, timeline.calendar.per_year)
        if checks is not None:
            data = replace(data, train=source.samples(rows), held_out=WindowSource(checks[0]).samples(checks[1]))
        budget = network.backbone.budget_for(config.method.name, options.batch_size)
        prompts, remark = config.method.fit(network, data, runner, budget)
        if remark:
            wording.note(remark)
        return replace(state, prompts=prompts, report=replace(state.report, remark=remark))

    if config.method.name == "auto":
        state = with_auto_prompts(state, config, panel, windows, rows, trained, with_network_prompts, runner)
    else:
        state = with_network_prompts(state)
    return state.remembering(given)


def long_enough(panel: Panel, shape: WindowShape, role: str, required: bool = True) -> Panel:
    """The series that hold a window, with a note on the others. If there is none and one is `required`, an error."""
    lengths, need = np.array([len(series) for series in panel.series]), shape.min_length
    skipped = f", {shape.shift} to skip" * bool(shape.shift)
    parts = f"{shape.min_training_look_back} to read{skipped} and {shape.horizon} to forecast"
    if required and lengths.max() < need:
        raise ValueError(
            f"{panel.describe(int(lengths.argmax()), role)} is too short: it has "
            f"{wording.count(lengths.max(), 'step')}, and one window needs {need} ({parts})."
        )
    if short := [name for name, length in zip(panel.labels, lengths, strict=True) if length < need]:
        wording.note(f"Too short to learn from, which takes {need} steps ({parts}): {wording.names(short)}.")
    return panel.take(np.flatnonzero(lengths >= need).tolist())


def real_spans(series: TimeSeries, min_gap: int) -> Spans:
    """The stretches of `series` that hold values. Gaps of fewer than `min_gap` steps do not end one."""
    real, times = np.flatnonzero(~np.isnan(series.values(copy=False)).all(axis=1)), series.time_index
    runs = np.split(real, np.flatnonzero(np.diff(real) > min_gap) + 1) if len(real) else []
    return [(times[run[0]], times[run[-1]]) for run in runs]


def check_period_count(count: int) -> None:
    """Raise if there are more periods than prompts can be fitted to."""
    if count > MAX_PERIODS:
        raise ValueError(
            f"The data spans {count:,} periods; the limit is {MAX_PERIODS:,}. Choose a longer "
            f"{wording.option('period')}."
        )


def note_gaps(missing: dict[str, int], skipped: int, total: int) -> None:
    """Tell the user how many values of each role were `missing`, and how many windows were `skipped` for it."""
    if counts := [f"{count:,} in {wording.option(role)}" for role, count in missing.items() if count]:
        wording.note(
            f"Missing values ({', '.join(counts)}) are filled from the past and never used as targets. "
            f"Skipped {skipped:,} of {total:,} training windows."
        )


def _from_covariates(panel: Panel) -> Panel:
    """Each series from where its covariates start. Any other mismatch is left for the checks to name."""
    targets = list(panel.series)
    for _, group in panel.roles():
        for at, (target, other) in enumerate(zip(targets, group, strict=True)):
            if other.freq == target.freq and target.start_time() < other.start_time() < target.end_time():
                targets[at] = between(target, other.start_time())
    if cut := [name for name, old, new in zip(panel.labels, panel.series, targets, strict=True) if new is not old]:
        wording.note(
            f"The steps before the covariates start are not used{f': {wording.names(cut)}' * (len(panel) > 1)}."
        )
    return replace(panel, series=targets)


def _checked_schema(spec: BaseSpec, model: Any, panel: Panel, has_heads: bool) -> Schema:
    if spec.trained is not None:
        static = spec.trained["sample_shapes"]["static_covariates"] is not None
    else:
        static = model.supports_static_covariates and model.considers_static_covariates
    static = static and any(series.has_static_covariates for series in panel.series)
    for series in panel.series if static else ():
        model._verify_static_covariates(series.static_covariates)
    spec.check(model, panel)
    if not has_heads:  # which read any covariates
        model._verify_past_future_covariates(panel.past_covariates, panel.future_covariates)
    if spec.trained and spec.trained["schema"]:
        Schema(**spec.trained["schema"]).check(Panel(panel.names, panel.series))
    return Schema.of(panel, static)


def _reads(spec: BaseSpec, model: Any, role: str) -> bool:
    """Whether the base takes this kind of covariates and, if it came trained, was trained with them."""
    return getattr(model, f"supports_{role}") and bool(
        not spec.trained or spec.trained["sample_shapes"].get(role, True)
    )


def _fit_scaling(
    spec: BaseSpec, model: Any, loss: LossTraits, panel: Panel, windows: Windows
) -> tuple[Scaling, dict[str, int]]:
    """The scaling, and how many values of each input are missing."""
    values = {name: windows.raw(position) for position, name in enumerate(panel.names)}
    missing = dict.fromkeys(windows.values, 0)
    for position, own in enumerate(values.values()):
        for role, array in own.items():
            if (empty := (gaps := np.isnan(array)).all(axis=0)).any():
                column = getattr(panel, role)[position].components[empty.argmax()]
                raise ValueError(
                    f"Column {column!r} of {panel.describe(position, role)} has no values in the training span."
                )
            missing[role] += int(gaps[: len(gaps) - windows.shape.unread(role)].sum())
    scaling = Scaling([], {}, "none", "none") if spec.trained else Scaling([], {}, *spec.scalings(model, loss))
    if windows.static is not None:
        table = panel.series[0].static_covariates
        categorical = np.tile(table.columns.isin(spec.categorical(model)), len(table))
        scaling = scaling.with_static(windows.static, categorical)
    scaling = scaling.with_series(values, panel.series[0].freq)
    # A foundation model learns each covariate from the look-back, whatever its range.
    return scaling if spec.pretrained else scaling.with_bounds(values, windows.widths), missing


def _lowest(series: TimeSeries) -> np.ndarray:
    """Each component's lowest value. A single zero among values up to 1 comes from Darts' `Scaler`, and is no floor."""
    values = series.values(copy=False)
    rescaled = ((values == 0).sum(axis=0) == 1) & (np.fmax.reduce(values) < 1.001)
    return np.where(rescaled, -np.inf, np.fmin.reduce(values))


def _usable_rows(
    role: str, windows: Windows, stride: int, limit: int | None = None
) -> tuple[np.ndarray, list[int], int]:
    """The windows to learn from, the periods in which those have labels, and how many windows there are in all."""
    candidates = windows.rows(stride, limit)
    rows = candidates[windows.usable(candidates)]
    if not (periods := np.unique(windows.periods[windows.within_period(rows)]).tolist()):
        raise ValueError(
            f"{wording.option(role)} has no window with real values both to read and to forecast: the rest is NaN or "
            "has zero weight."
        )
    return rows, periods, len(candidates)


def _sample_shapes(spec: BaseSpec, schema: Schema, windows: Windows, row: int) -> dict[str, Any]:
    """Darts' sizes of the base's inputs, which must be those that a trained base knows."""
    batch = windows.batch(np.array([row]))
    arrays = {name: array[0] for name in FEATURE_FIELDS if (array := getattr(batch, name)) is not None}
    shapes = TorchTrainingSample(**arrays).sample_shapes()
    for name, expected in (spec.trained["sample_shapes"] if spec.trained else {}).items():
        widths = [shape[-1] if shape else 0 for shape in (expected, shapes[name])]
        if widths[0] != widths[1]:
            role = {"past_target": "series", "historic_future_covariates": "future_covariates"}.get(name, name)
            raise ValueError(f"`base` was trained on {widths[0]} column(s) of `{role}`, received {widths[1]}.")
    known = spec.trained and spec.trained["static_covariates"]
    if known and schema.static_covariates and list(map(str, known)) != schema.static_covariates:
        raise ValueError(f"`base` was trained on the static covariates {known}, received {schema.static_covariates}.")
    return shapes
