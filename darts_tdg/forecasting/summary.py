"""A fitted model, in words."""

import torch
from torch import nn

from darts_tdg.forecasting.fitted import Fitted
from darts_tdg.periods import on_wall_clock


def summarise(fitted: Fitted) -> str:
    report, base = fitted.report, fitted.network.base
    origin = "frozen as it was given" if fitted.base.is_frozen else f"trained on {report.base_steps:,} batches"
    missing = ", ".join(f"{count:,} in {role}" for role, count in report.missing.items() if count)
    tz = fitted.timeline.tz
    first, cutoff = (on_wall_clock(time, tz) for time in (fitted.timeline.period_start(0), report.cutoff))
    lines = {
        "Base": f"{fitted.base.name}, {base.input_chunk_length} steps in and {base.output_chunk_length} out, {origin}",
        "Prompts": "none" if fitted.prompts is None else fitted.prompts.describe(),
        "Linear blend": _blend(fitted),
        "Remark": report.remark,
        "Parameters": f"{_size(base):,} in the base, {_size(fitted.prompts):,} in the prompts",
        "Periods": f"{report.periods} from {first}, {report.empty_periods} without data",
        "Data cutoff": f"{cutoff} in {tz}" if tz else str(cutoff),
        "Windows": f"{report.windows:,} used, {report.skipped_windows:,} skipped",
        "Missing values": missing or "none",
        "Seconds": ", ".join(f"{stage.lower()} {time:.1f}" for stage, time in report.seconds.items()) or "none",
    }
    return "\n".join(f"{name + ':':<16}{text}" for name, text in lines.items() if text)


def _blend(fitted: Fitted) -> str | None:
    weights = fitted.prompt(torch.tensor([fitted.report.periods])).shortcut
    if weights is None or not (share := float(weights[0, -1])):
        return None
    return f"{share:.0%} of the forecast comes from a regression on the look-back, which is part of the generic prompt"


def _size(module: nn.Module | None) -> int:
    return 0 if module is None else sum(parameter.numel() for parameter in module.parameters())
