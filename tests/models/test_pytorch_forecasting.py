"""Networks that were trained in pytorch-forecasting, with its own data sets."""

import subprocess
import sys
from dataclasses import replace

import lightning
import numpy as np
import pandas as pd
import pytest
import torch
from pytorch_forecasting import NBeats, TemporalFusionTransformer, TimeSeriesDataSet
from pytorch_forecasting.data import (
    EncoderNormalizer,
    GroupNormalizer,
    MultiNormalizer,
    NaNLabelEncoder,
    TorchNormalizer,
)
from pytorch_forecasting.metrics import MAE, RMSE, PoissonLoss, QuantileLoss
from pytorch_forecasting.models import TimeXer
from sklearn.preprocessing import QuantileTransformer, RobustScaler

from darts_tdg import TemporalPromptForecaster, compare
from darts_tdg.models import PytorchForecastingModel
from tests.helpers import QUIET, assert_close, daily, only_in_test_all, tiny

HORIZON, LENGTH = 4, 130
TRAINER = QUIET | {"logger": False, "enable_checkpointing": False}


def shops():
    tables = []
    for number, (region, shop) in enumerate([("north", "a"), ("north", "b"), ("south", "b")]):
        table = daily(LENGTH, seed=number, columns=("sales", "visits", "price", "heat")).to_dataframe() * (1 + number)
        table = table.assign(region=region, shop=shop, area=10.0 * number, step=range(LENGTH), date=table.index)
        flags = {"fair": table["step"] % 9 == 0, "feast": table["step"] % 5 == 0}
        table = table.assign(**{name: np.where(flag, name, "-") for name, flag in flags.items()})
        tables.append(table.assign(day=table.index.day_name(), sky=np.where(table["heat"] % 2 < 1, "sun", "rain")))
    return pd.concat(tables, ignore_index=True)


def trained(cls=TemporalFusionTransformer, network=None, table=None, **dataset):
    table = shops() if table is None else table
    settings = {"time_idx": "step", "target": "sales", "group_ids": ["region", "shop"]}
    settings |= {"max_encoder_length": 8, "max_prediction_length": HORIZON, "time_varying_unknown_reals": ["sales"]}
    data = TimeSeriesDataSet(table[table["step"] < 60], **settings | dataset)
    sizes = {"hidden_size": 8} | ({"d_ff": 8, "patch_length": 4} if cls is TimeXer else {})
    torch.manual_seed(0)
    model = cls.from_dataset(data, **sizes | (network or {}))
    lightning.Trainer(max_steps=2, **TRAINER).fit(model, data.to_dataloader(batch_size=16))
    return model


RICH = {
    "static_categoricals": ["region", "shop"],
    "static_reals": ["area"],
    "time_varying_known_categoricals": ["day", "events"],
    "variable_groups": {"events": ["fair", "feast"]},
    "time_varying_known_reals": ["step", "price"],
    "time_varying_unknown_categoricals": ["sky"],
    "time_varying_unknown_reals": ["sales", "heat"],
    "add_relative_time_idx": True,
    "add_target_scales": True,
    "add_encoder_length": True,
}
COUNTS = {"target_normalizer": GroupNormalizer(transformation={"forward": torch.log1p}), "add_relative_time_idx": True}
CASES = {
    "the tutorial's": lambda: trained(
        **RICH,
        min_encoder_length=4,
        target_normalizer=GroupNormalizer(groups=["region", "shop"], transformation="softplus"),
    ),
    "by window, with lags": lambda: trained(
        **RICH,
        target_normalizer=EncoderNormalizer(method="robust", transformation="log"),
        lags={"sales": [2, 7], "heat": [1]},
        scalers={"price": RobustScaler(), "heat": EncoderNormalizer(), "area": None},
    ),
    "by some groups": lambda: trained(
        network={"loss": RMSE()},
        target_normalizer=GroupNormalizer(groups=["shop"]),
        time_varying_known_reals=["price"],
        scalers={"price": GroupNormalizer(groups=["region", "shop"], scale_by_group=True)},
        categorical_encoders={"shop": NaNLabelEncoder(add_nan=True)},
    ),
    "two targets": lambda: trained(
        target=["sales", "visits"],
        time_varying_unknown_reals=["sales", "visits"],
        target_normalizer=MultiNormalizer([TorchNormalizer(), EncoderNormalizer()]),
        add_relative_time_idx=True,
    ),
    "TimeXer": lambda: trained(TimeXer, **RICH),
    "TimeXer with quantiles": lambda: trained(
        TimeXer, {"loss": QuantileLoss([0.1, 0.5, 0.9])}, time_varying_known_reals=["price"], target_normalizer=None
    ),
}


def own_forecasts(network, table):
    """For the last steps of each group, in the shape (groups, horizon, targets x parameters)."""
    raw = network.predict(table, mode="raw", trainer_kwargs=dict(TRAINER)).prediction
    return torch.cat(list(raw) if isinstance(raw, list | tuple) else [raw], dim=2).numpy()


def last_forecasts(model, data):
    options = {"start": -HORIZON, "start_format": "position", "forecast_horizon": HORIZON, "last_points_only": False}
    options |= {"retrain": False, "predict_likelihood_parameters": model.likelihood is not None, "verbose": False}
    return np.array([forecasts[0].values() for forecasts in model.historical_forecasts(**data, **options)])


@pytest.mark.parametrize("case", CASES)
def test_without_prompts_forecasts_equal_the_networks_own(case, tmp_path):
    network, table = CASES[case](), shops()
    expected = own_forecasts(network, table)
    base = PytorchForecastingModel.from_trained(network)
    data = base.to_series(table.sample(frac=1, random_state=0), time="date")
    assert_close(last_forecasts(base, data), expected, rtol=1e-4)
    base.save(str(tmp_path / "base.pt"))
    assert_close(last_forecasts(PytorchForecastingModel.load(str(tmp_path / "base.pt")), data), expected, rtol=1e-4)

    model = tiny(network, method="paper", pl_trainer_kwargs=QUIET).fit(
        **base.to_series(table[table["step"] < 100], "date")
    )
    model.save(tmp_path / "model.pt")
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt")
    assert_close(last_forecasts(loaded.without_prompts(), data), expected, rtol=1e-4)
    assert not np.array_equal(last_forecasts(loaded, data), last_forecasts(loaded.without_prompts(), data))
    np.testing.assert_array_equal(own_forecasts(network, table), expected)


@pytest.fixture(scope="module")
def network():
    return CASES["the tutorial's"]()


@pytest.mark.parametrize("constants", [{"sales": 1.0, "price": 0.0}, {}])
def test_missing_steps_are_filled_as_the_library_fills_them(constants):
    table = shops().query("step != 122 and step != 30")
    fill = {"allow_missing_timesteps": True, "constant_fill_strategy": constants}
    network = trained(table=table, **RICH, **fill, target_normalizer=EncoderNormalizer())
    base = PytorchForecastingModel.from_trained(network)
    assert_close(
        last_forecasts(base, base.to_series(table.astype({"date": str}), "date")),
        own_forecasts(network, table),
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("dtype", "method", "transformation"),
    [
        ("float64", "standard", "softplus"),
        ("float32", "standard", "softplus"),
        ("float64", "robust", "softplus"),
        ("float32", "robust", "softplus"),
        ("float64", "standard", {"forward": torch.log1p, "reverse": torch.expm1}),
    ],
)
def test_zero_sales_are_transformed_as_by_the_library_after_a_safe_load(dtype, method, transformation, tmp_path):
    table = shops().assign(sales=lambda rows: np.random.default_rng(0).poisson(1, len(rows)).astype(dtype))
    normaliser = GroupNormalizer(method, groups=["region", "shop"], transformation=transformation)
    network = trained(table=table, target_normalizer=normaliser, add_relative_time_idx=True)
    model = tiny(network, method="none", pl_trainer_kwargs=QUIET)
    model.fit(**model.to_series(table[table["step"] < 60], "date")).save(tmp_path / "model.pt")
    loaded = TemporalPromptForecaster.load(tmp_path / "model.pt").without_prompts()
    forecasts = last_forecasts(loaded, model.to_series(table, "date"))
    np.testing.assert_allclose(forecasts, own_forecasts(network, table), rtol=1e-4, atol=1e-4)


def test_rows_without_a_target_hold_what_is_known_ahead(network):
    table, base = shops(), PytorchForecastingModel.from_trained(network)
    ahead = table.assign(**table[["sales", "heat", "sky"]].where(table["step"] < LENGTH - HORIZON))
    forecasts = base.predict(HORIZON, **base.to_series(ahead), predict_likelihood_parameters=True, verbose=False)
    assert_close(np.array([one.values() for one in forecasts]), own_forecasts(network, table), rtol=1e-4)


def test_prompts_keep_a_positive_target_positive(network):
    data = PytorchForecastingModel.from_trained(network).to_series(shops(), "date")
    model = tiny(network, pl_trainer_kwargs=QUIET).fit(**data)
    prompts = model.state.prompts
    prompts.generic[prompts.sizes[0] : -1 : 2] = 50
    model = model.with_state(replace(model.state, mixed=None, lowest=None))
    assert last_forecasts(model, data).min() == 0


def test_it_updates_and_compares(network):
    table, base = shops(), PytorchForecastingModel.from_trained(network)
    model = tiny(network, pl_trainer_kwargs=QUIET).fit(**base.to_series(table[table["step"] < 100], "date"))
    result = compare(model, **base.to_series(table, "date"), stride=9, skip=["retrained"], verbose=False)
    assert result.overall["forecast_share"].eq(1).all()


@only_in_test_all
def test_it_loads_in_a_fresh_process(network, tmp_path):
    model = tiny(network, pl_trainer_kwargs=QUIET)
    model.fit(**model.to_series(shops().query("step < 100"), "date"))
    model.save(tmp_path / "model.pt")
    code = "import sys, darts_tdg; print(darts_tdg.TemporalPromptForecaster.load(sys.argv[1]).summary())"
    printed = subprocess.run([sys.executable, "-c", code, tmp_path / "model.pt"], capture_output=True, text=True)
    assert printed.stdout.strip() == model.summary(), printed.stderr


def test_data_that_does_not_fit_the_network_is_named(network):
    table, base = shops(), PytorchForecastingModel.from_trained(network)
    data = base.to_series(table, "date")
    with pytest.raises(ValueError, match=r"lacks the column.*price"):
        base.to_series(table.drop(columns="price"))
    with pytest.raises(ValueError, match="'sky' holds 'snow'"):
        base.to_series(table.assign(sky="snow"))
    with pytest.raises(ValueError, match="'date' does not advance evenly"):
        base.to_series(table.assign(date=table["date"] + pd.Timedelta(days=1) * (table["step"] > 99)), "date")
    with pytest.raises(ValueError, match="more than one row for step 0"):
        base.to_series(pd.concat([table, table[:1]]))
    with pytest.raises(ValueError, match=r"`past_covariates` has the columns \['sky', 'heat'\]"):
        tiny(network).fit(**data | {"past_covariates": [one[["sky", "heat"]] for one in data["past_covariates"]]})
    with pytest.raises(ValueError, match=r"'sky' holds .*not one of its codes"):
        last_forecasts(base, data | {"past_covariates": [one + 0.5 for one in data["past_covariates"]]})


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: tiny(trained(TimeXer, {"loss": PoissonLoss()}, **COUNTS)), TypeError, "PoissonLoss"),
        (
            lambda: tiny(
                trained(time_varying_known_reals=["price"], scalers={"price": QuantileTransformer(n_quantiles=9)})
            ),
            TypeError,
            "'price' is scaled by QuantileTransformer",
        ),
        (lambda: TemporalPromptForecaster(NBeats), TypeError, "NBeats cannot take prompts"),
        (lambda: TemporalPromptForecaster(TimeXer, loss=MAE()), ValueError, "Use `loss_fn` or `likelihood`"),
        (lambda: TemporalPromptForecaster(TimeXer, hiden_size=8), ValueError, "hiden_size"),
    ],
)
def test_what_cannot_work_is_refused_by_name(make, error, message):
    with pytest.raises(error, match=message):
        make()
