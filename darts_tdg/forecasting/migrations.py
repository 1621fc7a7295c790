"""From each released version of the saved format to the next."""

from typing import Any

import numpy as np
from darts.models.forecasting.foundation_model import FoundationModel

from darts_tdg.forecasting.defaults import season_length, steps_in_a_day
from darts_tdg.forecasting.panel.names import SeriesNames, label_digest
from darts_tdg.forecasting.panel.panel import ROLES
from darts_tdg.forecasting.saving import unpack_series
from darts_tdg.prompting.migrations import without_carry_and_shift


def _from_version_1(saved: dict[str, Any]) -> dict[str, Any]:
    """It has no time zone, and remembers no table."""
    fitted = saved["fitted"] and saved["fitted"] | {"timeline": saved["fitted"]["timeline"] | {"tz": None}}
    return saved | {"fitted": fitted, "table": None}


def _from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """It knows series by a digest of their labels. Only the command's files hold the last steps of many, and a floor.

    Series get the names that their remembered steps show, or else their positions.
    """
    old, table = saved["fitted"], saved["table"]
    kept = {name: saved[name] for name in ("params", "random_state")} | {"table_options": table and table["layout"]}
    if old is None:
        return kept | {"state": None}
    history = {role: [one] for role, one in zip(ROLES, saved["history"], strict=True) if one}
    if table and (len(table["names"]) > 1 or not history):
        history = table["recent"]
    # `seen` has the series with a scaling under its position, and one that still borrows a scaling under its digest.
    digests = {str(position): digest for position, (_, digest) in enumerate(old["scaling"]["keys"])}
    scaled, digests = len(digests), digests | {key: key for key in old["seen"] if key not in digests}
    targets = list(map(unpack_series, history.get("series", [])))
    if targets and (table or len(digests) == 1):
        known = SeriesNames.of(targets)
        source, keys, labels, remembered = known.source, known.keys, dict(known.labels), list(known.labels)
        by_digest = dict(zip(map(label_digest, targets), labels, strict=True))
        names = remembered if len(digests) == len(targets) == 1 else [by_digest.get(d, d) for d in digests.values()]
        labels |= {name: digest for name, digest in zip(names, digests.values(), strict=True) if name not in labels}
    else:
        distinct = len(set(digests.values())) == len(digests) > 1
        labels = {position: digest if distinct else None for position, digest in enumerate(digests.values())}
        source, keys, names, remembered = "position", [], list(labels), [0]
    state = {
        "names": {"source": source, "keys": keys, "labels": labels},
        "scaling": {"names": names[:scaled]} | {k: old["scaling"][k] for k in ("stats", "target", "covariates")},
        "seen": {name: old["seen"].get(key, []) for name, key in zip(names, digests, strict=True)},
        "lowest": table and dict(zip(names, old["scaling"]["stats"]["series"][:, 2], strict=False)),
        "history": {"names": remembered} | history if history else None,
    }
    return kept | {"state": old | state}


def _from_version_3(saved: dict[str, Any]) -> dict[str, Any]:
    """Its base is always a network, and its default method has codes alone, which a `standing` turns on and off.

    They get a mix that starts from that choice.
    """
    if saved["state"] is None:
        return saved
    state, prompts = saved["state"] | {"mixed": None}, saved["state"]["prompts"]
    state["base"] = {name: state.pop(name) for name in ("double", "weights")}
    if prompts and prompts["method"] == "auto":
        prior = np.array([prompts["config"]["standing"] >= 0], float)
        mix = {
            "kinds": ["codes"],
            "prior": prior,
            "firmness": 3,
            "memory": 6,
            "sums": np.zeros((2, 2)),
            "evidence": 0.0,
        }
        sampling = {"evidence": 1 / (state["base_params"].get("output_chunk_length") or 1), "usual_error": 1.0}
        state["mixed"] = {"mix": mix, "sampling": sampling, "holidays": None, "issued": {}}
    return saved | {"state": state}


def _from_version_4(saved: dict[str, Any]) -> dict[str, Any]:
    """Its base runs as in Darts, and its heads read it. It has neither the new level nor context prompts."""
    if (state := saved["state"]) is None:
        return saved
    state = state | {"base": state["base"] | {"exact": True}}
    if mixed := state["mixed"]:
        layout, record = mixed.get("layout"), mixed.get("record", {})
        state["mixed"] = mixed | {
            "layout": layout and layout | {"level_steps": layout["cycle"], "corrects_base": True},
            "record": {period: np.append(sums, [0, 0, 0]) for period, sums in record.items()},
        }
    return saved | {"state": state}


def _from_version_5(saved: dict[str, Any]) -> dict[str, Any]:
    """It has no checkpoint, and knows of its series only their extremes, from which wide limits follow.

    Its screen starts empty, and judges each series by the data of the next forecast or update. It has no norms, so its
    health rests on its errors. It keeps the spread of its base.
    """
    if (state := saved["state"]) is None:
        return saved
    stats, columns, freq = state["scaling"]["stats"], state["schema"]["columns"], state["schema"]["freq"]
    _, _, low, high = np.moveaxis(stats["series"], 1, 0)
    levels = np.stack([np.maximum(np.maximum(low, -high), 0), np.maximum(-low, high)], axis=1)
    bounds = {}
    base = saved["params"]["base"]
    pretrained = base and issubclass(base["model_class"] if isinstance(base, dict) else base, FoundationModel)
    for role in () if pretrained else columns.keys() & set(ROLES[1:]):
        mean, spread, low, high = np.moveaxis(stats[role][..., : len(columns[role][0])], 1, 0)
        bounds[role] = np.array([((2 * low - high - mean) / spread).min(0), ((2 * high - low - mean) / spread).max(0)])
    look_back = state["sample_shapes"]["past_target"][0]
    screen = {"day": steps_in_a_day(freq), "span": look_back, "season": season_length(freq), "usual": {}}
    scaling = state["scaling"] | {
        "stats": stats | {"levels": np.where(levels[:, 1:] > 0, levels, np.nan)},
        "bounds": bounds,
    }
    return saved | {
        "state": state
        | {"scaling": scaling, "screen": screen, "checkpoint": None, "watch": {"norms": {}, "findings": {}}}
    }


def _from_version_6(saved: dict[str, Any]) -> dict[str, Any]:
    """Its prompts of the paper's method, those in its checkpoint too, lack two weights and a setting."""
    if (state := saved["state"]) is None:
        return saved

    def converted(learned: dict[str, Any]) -> dict[str, Any]:
        return learned | {"prompts": without_carry_and_shift(learned["prompts"])}

    return saved | {"state": converted(state) | {"checkpoint": state["checkpoint"] and converted(state["checkpoint"])}}


MIGRATIONS = (_from_version_1, _from_version_2, _from_version_3, _from_version_4, _from_version_5, _from_version_6)
