"""From each earlier version of the estimators' saved format to the next."""

from typing import Any

import numpy as np
from scipy.stats import norm, t

from darts_tdg.prompting.migrations import without_carry_and_shift


def _count_the_domain_column(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has the domain column in `n_features_in_` and `feature_names_in_`.

    Version 1 did not record its place, so it goes last. The encoder of `DDAClassifierModel` gained a `tz` too, for
    which its class has the default.
    """
    if (column := saved["domain_column"]) is None or "_fitted" not in saved:
        return saved
    saved = saved | {"n_features_in_": len(saved["_fitted"]["columns"]["names"]) + 1}
    names = saved.pop("feature_names_in_", None)
    if names is not None and isinstance(column, str):  # of one that was given by position, the name is lost
        saved["feature_names_in_"] = names if column in names else np.append(names, column)
    return saved


def _mix_in_place_of_the_check(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 3 has a base, a method and their mix, where version 2 had one model and a check that it passed or not.

    The mix starts with all weight on what the model served, and updates move it. DDA of version 2 kept nothing to
    simulate a later domain from, so it becomes the frozen base, and its updates are those of the heads.
    """
    prompted = "backbone" in saved
    if prompted:
        saved = saved | {"base": None, "sequential": True} | ({} if "loss" in saved else {"class_weight": None})
    if "_fitted" not in saved:
        return saved
    fitted, old = saved["_fitted"], dict(saved["_fitted"]["model"])
    check, linear = old.pop("check"), "shrinkage" in saved
    model: dict[str, Any] = {"kind": "own", "base": old, "method": None, "mix": None, "settings": None, "heads": None}
    if not prompted:
        model["base"] = old | {"simulator": None}
    elif prompts := without_carry_and_shift(old["prompts"]):
        model |= {"base": old | {"prompts": None} if check else None, "method": old | {"prompts": prompts}}
    if check or not prompted:
        kinds = ["generic", "seasonal", *["recent"] * 4, "trend", "refitted", "simulated", "shrinking", "method"]
        prior = np.eye(len(kinds))[-1] * (prompted and _passed(check))
        sums = np.zeros((len(kinds) + 1, len(kinds) + 1))
        model["mix"] = {"kinds": kinds, "prior": prior, "firmness": 3, "memory": 6, "sums": sums}
        model["settings"] = {"loss": saved.get("loss", "log_loss"), "per_year": None, "waves": 0 if linear else 128}
    target = np.append(fitted["target"], -np.inf) if "loss" in saved else fitted["target"]
    return saved | {"_fitted": fitted | {"model": model, "target": target, "weighting": {}, "ledger": {}}}


def _passed(check: dict[int, np.ndarray]) -> bool:
    """Whether version 2 served the prompts. By domain, it summed 1, the pooled loss, the gain and its square."""
    sums = np.array([check[period] for period in sorted(check)])
    sums = sums[sums[:, 0] >= min(32, sums[:, 0].max() / 2)][-5:]
    _, pooled, gains, squares = (sums / sums[:, :1]).T
    units, count = np.maximum(pooled, np.maximum(pooled - gains, 1e-12) / 2), len(sums)
    gains, margins = gains / units, norm.ppf(0.95) * np.sqrt((squares - gains**2).clip(0) / sums[:, 0]) / units
    if gains.mean() <= max(np.linalg.norm(margins) / count, 0.01 if count > 1 else 0.5):
        return False
    return bool((gains > margins).all() or gains.mean() > t.ppf(0.95, count - 1) * gains.std(ddof=1) / np.sqrt(count))


MIGRATIONS = (_count_the_domain_column, _mix_in_place_of_the_check)
