"""Writes small models in the current format, with their forecasts, for later releases to be tested on."""

import json
from pathlib import Path

import pandas as pd
from darts.models import TiDEModel, TransformerModel
from darts.utils.likelihood_models import QuantileRegression

from darts_tdg import TemporalPromptForecaster
from darts_tdg.forecasting.saving import FORMAT_VERSION
from tests.helpers import base_params, daily, tiny


def shop(length):
    return daily(length).with_static_covariates(pd.Series({"area": 3.0}))


def forecasts(model):
    """The next steps, and those after an update."""
    options = {"predict_likelihood_parameters": model.likelihood is not None}
    before = model.predict(4, **options).values().tolist()
    return [before, model.update(shop(230)).predict(4, **options).values().tolist()]


def main():
    folder = Path(__file__).parent / f"v{FORMAT_VERSION}"
    folder.mkdir()  # never over a released format
    rich = {"likelihood": QuantileRegression([0.1, 0.5, 0.9]), "add_encoders": {"cyclic": {"future": ["dayofweek"]}}}
    pretrained = TiDEModel(**base_params(TiDEModel)).fit(shop(100))
    models = {
        "auto": tiny(TiDEModel, **rich),
        "auto_defaults": TemporalPromptForecaster(
            TransformerModel, n_epochs=1, d_model=8, dim_feedforward=8, random_state=0
        ),
        "paper": tiny(TransformerModel, method="paper"),
        "pretrained": tiny(pretrained),
    }
    for name, model in models.items():
        model.fit(shop(182)).save(folder / f"{name}.pt")
        (folder / f"{name}.pt.ckpt").unlink()
    (folder / "forecasts.json").write_text(json.dumps({name: forecasts(model) for name, model in models.items()}))


if __name__ == "__main__":
    main()
