"""From checked series to a fitted model."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from darts_tdg.forecasting.base import Base
from darts_tdg.forecasting.coverage import real_spans
from darts_tdg.forecasting.fitted import FitReport, Fitted
from darts_tdg.forecasting.inputs import Inputs, Schema
from darts_tdg.forecasting.network import PromptedNetwork
from darts_tdg.forecasting.notices import warn_of_training_gaps
from darts_tdg.forecasting.pretraining import Schedule, train_base
from darts_tdg.forecasting.scaling import Scaling
from darts_tdg.forecasting.windows import Shape, Windows, aligned_values
from darts_tdg.periods import Period, Timeline
from darts_tdg.prompting.methods import Method
from darts_tdg.prompting.task import Samples, Task
from darts_tdg.prompting.training import Runner
from darts_tdg.units import target_scaling

MAX_PERIODS = 2000


@dataclass(frozen=True)
class Plan:
    """The settings of one fit."""

    base: Base
    period: Period
    method: Method
    schedule: Schedule
    stride: int
    max_samples_per_ts: int | None


def fit(plan: Plan, inputs: Inputs, validation: Inputs | None, runner: Runner) -> Fitted:
    fitted, task, every_window = _prepare(plan, inputs, validation, runner.trainer_kwargs.get("precision"))
    network, schedule = fitted.network, plan.schedule
    if fitted.base.is_frozen:
        base_steps = 0
    elif schedule.epochs is not None and validation is None:  # as in Darts: every window, no early stop
        base_steps = train_base(network, every_window, None, schedule, runner)
    else:
        base_steps = train_base(network, task.train, task.held_out, schedule, runner, plan.method.name == "auto")
    network.eval().requires_grad_(False)
    prompts, remark = plan.method.fit(
        task, runner, fitted.base.backbone.budget_for(plan.method.name, schedule.batch_size)
    )
    report = replace(fitted.report, base_steps=base_steps, remark=remark, seconds=runner.seconds)
    return replace(fitted, prompts=prompts, report=report)


def _prepare(plan: Plan, inputs: Inputs, validation: Inputs | None, precision: Any) -> tuple[Fitted, Task, Samples]:
    """Check the data and cut it. Returns the model before any training, its task, and all its windows."""
    base = plan.base.configured(inputs.series[0].freq, int(np.median([len(series) for series in inputs.series])))
    model = base.model()
    shape = Shape.of(model)
    static = _takes_static_covariates(base, model, inputs)
    base.backbone.check(model, inputs)
    model._verify_past_future_covariates(inputs.past_covariates, inputs.future_covariates)
    if base.trained and base.trained["schema"]:
        Schema(**base.trained["schema"]).check(Inputs(inputs.series))
    schema = Schema.of(inputs, static)
    _check_lengths("series", inputs, shape)
    encoders = copy.deepcopy(base.trained["encoders"]) if base.trained else model.initialize_encoders()
    inputs = inputs.encoded(encoders)
    scaling, missing = _fit_scaling(base, model, inputs, shape, static)

    dtype = base.dtype(precision)
    timeline = Timeline(plan.period, inputs.start, schema.freq, inputs.start, inputs.time_zone)
    windows = Windows.cut(inputs, shape, scaling, list(range(len(inputs.series))), timeline, dtype)
    candidates = windows.rows(plan.stride, plan.max_samples_per_ts)
    rows = _usable_rows("series", windows, candidates)
    first = int(windows.by_period(rows).periods.min())
    timeline = replace(timeline, first_origin=timeline.period_start(first))
    windows = replace(windows, periods=windows.periods - first)
    rows = rows[windows.periods[rows] >= 0]
    sample_shapes = windows.example(rows[0]).sample_shapes()
    _check_pretrained_inputs(base, sample_shapes, schema)

    network = PromptedNetwork(base.network(sample_shapes, schema.static_covariates, dtype), base.backbone)
    if inputs.sample_weight is not None and not network.takes_weights:
        raise ValueError("`sample_weight` needs a `loss_fn` with a `reduction` attribute.")
    train, held_out = windows.split(rows)
    if validation is not None:
        schema.check(validation)
        _check_lengths("val_series", validation, shape)
        identities = scaling.assign(validation.series)
        checked = Windows.cut(validation.encoded(encoders), shape, scaling, identities, timeline, dtype)
        train = windows.samples(rows)
        held_out = checked.samples(_usable_rows("val_series", checked, checked.rows(plan.stride)))
    task = Task(network, train, held_out, windows.by_period(rows), timeline.calendar.per_year)
    check_period_count(task.n_periods)
    warn_of_training_gaps(missing, len(candidates) - len(rows), len(candidates))

    ends = [inputs.end, validation and validation.end, base.trained and base.trained["cutoff"]]
    report = FitReport(
        cutoff=max(end for end in ends if isinstance(end, type(inputs.end))),
        periods_with_data=np.unique(task.by_period.periods).tolist(),
        windows=len(rows),
        skipped_windows=len(candidates) - len(rows),
        missing=missing,
    )
    seen = {str(position): real_spans(series, shape.length) for position, series in enumerate(inputs.series)}
    arguments = {
        "epochs": plan.schedule.epochs or 0,
        "load_best": plan.schedule.load_best,
        "dataloader_kwargs": {"batch_size": plan.schedule.batch_size},
        "stride": plan.stride,
        "max_samples_per_ts": plan.max_samples_per_ts,
        "val_length": 0 if validation is None else max(map(len, validation.series)) - shape.look_back,
    }
    fitted = Fitted(base, sample_shapes, encoders, schema, scaling, timeline, network, None, seen, arguments, report)
    return fitted, task, windows.samples(rows)


def _takes_static_covariates(base: Base, model: Any, inputs: Inputs) -> bool:
    if base.trained is not None:
        static = base.trained["sample_shapes"]["static_covariates"] is not None
    else:
        static = model.supports_static_covariates and model.considers_static_covariates
    static = static and any(series.has_static_covariates for series in inputs.series)
    for series in inputs.series if static else ():
        model._verify_static_covariates(series.static_covariates)
    return static


def _fit_scaling(base: Base, model: Any, inputs: Inputs, shape: Shape, static: bool) -> tuple[Scaling, dict[str, int]]:
    """The scaling, and how many values of each input are missing."""
    values = aligned_values(inputs, shape, static)
    missing = {}
    for role, group in inputs.roles():
        missing[role] = 0
        for position, (series, array) in enumerate(zip(group, values[role], strict=True)):
            gaps = np.isnan(array)
            if (empty := gaps.all(axis=0)).any():
                raise ValueError(
                    f"Column {series.components[empty.argmax()]!r} of `{role}` has no values in the training "
                    f"span{f' (series {position})' if len(group) > 1 else ''}."
                )
            missing[role] += int(gaps[: len(array) - shape.unread(role)].sum())
    if base.trained is not None or base.backbone.scales_its_inputs(base.params):
        return Scaling.fit(inputs.series, values, shape.look_back, "none", "none"), missing
    target = target_scaling(model.likelihood, base.params.get("loss_fn"))
    scaling = Scaling.fit(inputs.series, values, shape.look_back, target, "standardise")
    if static:
        table = inputs.series[0].static_covariates
        scaling = scaling.keeping_static(np.tile(table.columns.isin(base.backbone.categorical(model)), len(table)))
    return scaling, missing


def _check_lengths(name: str, inputs: Inputs, shape: Shape) -> None:
    for position, series in enumerate(inputs.series):
        if len(series) < shape.length:
            raise ValueError(
                f"`{name}`{f' {position}' if len(inputs.series) > 1 else ''} is too short: it has {len(series)} "
                f"steps, and one window needs {shape.length} (input_chunk_length={shape.look_back}, "
                f"output_chunk_length={shape.horizon}, output_chunk_shift={shape.shift})."
            )


def _usable_rows(name: str, windows: Windows, candidates: np.ndarray) -> np.ndarray:
    rows = candidates[windows.usable(candidates)]
    if len(windows.by_period(rows)) == 0:
        raise ValueError(
            f"`{name}` has no window with real values both to read and to forecast: the rest is NaN or has zero weight."
        )
    return rows


def _check_pretrained_inputs(base: Base, sample_shapes: dict[str, Any], schema: Schema) -> None:
    for name, expected in (base.trained["sample_shapes"] if base.trained else {}).items():
        widths = [shape[-1] if shape else 0 for shape in (expected, sample_shapes[name])]
        if widths[0] != widths[1]:
            role = {"past_target": "series", "historic_future_covariates": "future_covariates"}.get(name, name)
            raise ValueError(f"`base` was trained on {widths[0]} column(s) of `{role}`, received {widths[1]}.")
    known = base.trained and base.trained["static_covariates"]
    if known and schema.static_covariates and list(map(str, known)) != schema.static_covariates:
        raise ValueError(f"`base` was trained on the static covariates {known}, received {schema.static_covariates}.")


def check_period_count(count: int) -> None:
    if count > MAX_PERIODS:
        raise ValueError(f"The data spans {count:,} periods; the limit is {MAX_PERIODS:,}. Choose a longer `period`.")
