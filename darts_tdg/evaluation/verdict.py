"""A comparison in one line."""

import pandas as pd

PROMPTED = ("left_alone", "updated", "generic_only", "last_prompt")
NEGLIGIBLE = 0.005


def verdict(overall: pd.DataFrame, metric: str) -> str:
    """`overall` holds each row's error, and the interval for its difference from the row "updated"."""
    errors = overall[metric]

    def against(name: str) -> str:
        change = errors["updated"] / errors[name] - 1 if errors[name] else 0.0
        return f"{abs(change):.1%} {'lower' if change <= 0 else 'higher'}"

    def beats(name: str) -> bool:
        return overall["low"][name] > 0 and errors["updated"] < (1 - NEGLIGIBLE) * errors[name]

    figure = f"updated each period, they give {metric.upper()} {against('without_prompts')} than the same base alone"
    if overall["low"].isna().all():
        return f"There are too few origins to tell whether prompts help: {figure}; a test needs about nine horizons."
    if not beats("without_prompts"):
        in_noise = overall["low"]["without_prompts"] <= 0 <= overall["high"]["without_prompts"]
        parts = [f"Prompts do not help here: {figure}{', which is within the noise' if in_noise else ''}"]
    else:
        parts = [f"Prompts help here: {figure}"]
        if "generic_only" in errors and not beats("generic_only"):
            parts.append("the generic prompt alone does about as well")
    if "retrained" in errors:
        clear = overall["low"]["retrained"] > 0 or overall["high"]["retrained"] < 0
        parts.append(f"against retraining it is {against('retrained')}{'' if clear else ', within the noise'}")
    better = errors[(overall["high"] < 0) & ~errors.index.isin([*PROMPTED, "without_prompts", "retrained"])]
    if len(better):
        parts.append(f"{better.idxmin()} does better, by {1 - better.min() / errors['updated']:.1%}")
    return "; ".join(parts) + "."
