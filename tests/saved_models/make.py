"""Writes small models in the current format, with their forecasts, for later releases to be tested on."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from darts.models import Chronos2Model, LightGBMModel, LinearRegressionModel, TiDEModel, TransformerModel
from darts.utils.likelihood_models import QuantileRegression
from neuralforecast.models import PatchTST
from pytorch_forecasting.models import TimeXer

from darts_tdg import TemporalPromptForecaster
from darts_tdg.cli.main import main as command
from darts_tdg.models import InformerModel, ScaleformerModel, TransformerEncoderModel
from tests.bases import write_tiny_chronos
from tests.helpers import QUIET, base_params, daily, tiny, with_values_at
from tests.models.test_pytorch_forecasting import CASES, shops


def shop(length):
    return daily(length).with_static_covariates(pd.Series({"area": 3.0}))


def sales(start, stop):
    """Two series by name, of which one has a floor at zero."""
    return {"north": daily(stop)[start:], 7: daily(stop, 1)[start:].map(lambda values: (values - 52).clip(0))}


def forecasts(model):
    """The next steps, and those after an update."""
    if len(model.series_names) > 1:
        before = [one.values().tolist() for one in model.predict(4)]
        return [before, [one.values().tolist() for one in model.update(sales(182, 230)).predict(4)]]
    options = {"predict_likelihood_parameters": model.likelihood is not None}
    before = model.predict(4, **options).values().tolist()
    later = table_series(model, 120) if model.uses_past_covariates else {"series": shop(230)}
    return [before, model.update(**later).predict(4, **options).values().tolist()]


def table_series(model, steps):
    """One group of the table, in the columns of a network that was trained in pytorch-forecasting."""
    table = shops().query("region == 'south'")
    table["sales"] = table["sales"].where(table["step"] < steps)
    return model.to_series(table, "date")


def meters(first, last):
    """Two series in local time, with dates that only the remembered order explains, and a covariate."""
    times = pd.date_range(first, last, freq="h", tz="Europe/Berlin")
    table = pd.DataFrame(
        {"date": times.strftime("%d/%m/%Y %H:%M"), "mw": 9 + np.sin(times.hour), "open": times.hour > 7}
    )
    table.loc[len(table) - 2 :, "mw"] = np.nan
    return pd.concat([table.assign(zone="a"), table.assign(zone="b", mw=table["mw"] ** 2)])


def table_forecasts(path):
    """What the commands forecast from a copy of a model: the next steps, and those after a local month has begun."""
    with tempfile.TemporaryDirectory() as folder:
        model, new, out = (f"{folder}/{name}" for name in ("model.pt", "new.csv", "out.parquet"))
        shutil.copy(path, model)
        meters("2021-10-31 20:00", "2021-11-01 02:00").to_csv(new, index=False)
        found = []
        for commands in ([], [["update", model, new]]):
            assert not any(command([*arguments, "-q"]) for arguments in [*commands, ["forecast", model, "--out", out]])
            found.append(pd.read_parquet(out).astype({"date": str}).to_dict("list"))
        return found


def write_table_model(folder):
    meters("2021-10-29", "2021-10-31 21:00").to_csv("meters.csv", index=False)
    columns = "--time date --target mw --group zone --future-covariates open --tz Europe/Berlin"
    settings = "--horizon 2 --period day --base DLinearModel"
    assert command(["fit", "meters.csv", *columns.split(), *settings.split(), "--out", f"{folder}/table.model"]) == 0
    (folder / "table.model.ckpt").unlink()
    (folder / "table.json").write_text(json.dumps(table_forecasts(folder / "table.model")))


def main():
    folder = Path(__file__).parent / f"v{TemporalPromptForecaster.format_version()}"
    folder.mkdir()  # never over a released format
    rich = {"likelihood": QuantileRegression([0.1, 0.5, 0.9]), "add_encoders": {"cyclic": {"future": ["dayofweek"]}}}
    os.chdir(tempfile.mkdtemp())  # so that the model does not hold a path of this machine
    pretrained = TiDEModel(**base_params(TiDEModel)).fit(shop(100))
    models = {
        "auto": tiny(TiDEModel, **rich),
        "auto_defaults": TemporalPromptForecaster(
            TransformerModel, n_epochs=1, d_model=8, dim_feedforward=8, random_state=0
        ),
        "panel": TemporalPromptForecaster(hidden_size=8),
        "holidays": tiny(LinearRegressionModel, holidays="US", trees=True),
        "quantiles": tiny(LinearRegressionModel, quantiles=[0.1, 0.9]),
        "lightgbm": tiny(LightGBMModel),
        "paper": tiny(TransformerModel, method="paper"),
        "pretrained": tiny(pretrained),
        "informer": tiny(InformerModel),
        "scaleformer": tiny(ScaleformerModel),
        "encoder": tiny(TransformerEncoderModel, input_chunk_length=(5, 10)),
        "chronos": tiny(Chronos2Model, local_dir=write_tiny_chronos(".")),
        "context": tiny(Chronos2Model, local_dir=".", input_chunk_length=(10, 400), prompt_steps=None, holidays="US"),
        "patchtst": tiny(PatchTST),
        "timexer": tiny(TimeXer),
        "trained_tft": tiny(CASES["the tutorial's"](), pl_trainer_kwargs=QUIET),
    }
    for name, model in models.items():
        data = table_series(model, 100) if name == "trained_tft" else {"series": shop(182)}
        data = {"series": shop(182).prepend_values(daily(600).values())} if model.config.holidays else data
        if name == "quantiles":  # with a flag, a checkpoint, weights and a finding
            closed = with_values_at(shop(240) * 0, [40, 90, 183], 1)
            model.fit((shop(240) * (1 - closed))[:150], future_covariates=closed)
            model.update(2 * shop(182)[150:], sample_weight=shop(182)).save(folder / f"{name}.pt")
        else:
            model.fit(**{"series": sales(0, 182)} if name == "panel" else data).save(folder / f"{name}.pt")
        (folder / f"{name}.pt.ckpt").unlink()
    (folder / "forecasts.json").write_text(json.dumps({name: forecasts(model) for name, model in models.items()}))
    write_table_model(folder)
    for lock in folder.glob(".*.lock"):
        lock.unlink()


if __name__ == "__main__":
    main()
