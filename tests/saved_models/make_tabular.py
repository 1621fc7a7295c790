"""Writes small pickled estimators in the current format, with their outputs, for later releases to be tested on."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from darts import TimeSeries
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from torch import nn

from darts_tdg import DDAClassifierModel
from darts_tdg.data.drifting_tables import rotated_gaussian
from darts_tdg.tabular.estimator import DomainEstimator
from tests.tabular.estimators import QUICK, outputs, quick

X, Y, DOMAINS = rotated_gaussian(8, 70, degrees=25)
DAYS = pd.Timestamp("2024-01-01", tz="Europe/Paris") + pd.to_timedelta(7 * DOMAINS, "D")
TABLE = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 2, np.nan, X[:, 1]), "c": ["p", "q"] * 280, "day": DAYS})
PAST = DOMAINS < 7


def behaviour(model, version):
    """The outputs in earlier and later domains, and whatever else the model could do in that format `version`."""
    if isinstance(model, DDAClassifierModel):
        return model.predict(1, predict_likelihood_parameters=True).values().ravel().tolist()
    found = [outputs(model, TABLE[::40]), [model.pooled_, model.n_domains_]]
    if simulates := hasattr(model, "simulate"):
        found.append(model.simulate(2)[0][:3, :2])
    if version > 2 or not simulates:
        found.append(outputs(model.update(TABLE[~PAST], Y[~PAST]), TABLE[::40].drop(columns="day")))
    return np.concatenate([np.ravel(part) for part in found]).tolist()


def main():
    version = DomainEstimator.format_version()
    folder = Path(__file__).parent / f"tabular_v{version}"
    folder.mkdir()  # never over a released format
    where = {"domain_column": "day", "period": "week"}
    own_base = make_pipeline(make_column_transformer(("passthrough", ["a"])), LogisticRegression())
    models = {name: quick(name, **where) for name in QUICK} | {
        "own_module": quick("dda", feature_extractor=nn.Linear(5, 4), **where),
        "own_base": quick("trees", base=own_base, class_weight="balanced", **where),
        "checked_linear": quick("linear", fallback=True, **where),
        "checked_prompts": quick("prompts", fallback=True, prompt_steps=100, **where),
    }
    for model in models.values():
        model.fit(TABLE[PAST], Y[PAST])
    models["darts"] = DDAClassifierModel(lags=1, lags_future_covariates=[0], period=70, model=quick("dda"))
    models["darts"].fit(TimeSeries.from_values(Y[PAST].astype(float)), future_covariates=TimeSeries.from_values(X))
    for name, model in models.items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model, protocol=4))
    (folder / "outputs.json").write_text(
        json.dumps({name: behaviour(model, version) for name, model in models.items()})
    )


if __name__ == "__main__":
    main()
