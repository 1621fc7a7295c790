"""Everything after `fit` needs no more of a base than its interface."""

import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from darts.explainability import ShapExplainer
from darts.utils.data import SequentialTorchInferenceDataset

from darts_tdg import forecast_table
from darts_tdg.forecasting.bases.base import Base
from darts_tdg.forecasting.updating import update
from tests.helpers import CUTOFF, HORIZON, assert_close, daily, tiny

PANEL = {"a": daily(305), "b": daily(305, 1) * 100}


class LastWeek(Base):
    def __init__(self, shape):
        self.shape, self.batches = shape, []

    def forecast(self, batch, prompt, options):
        self.batches.append(batch)
        return batch.past_target[None, :, -7:][:, :, : options.steps]


@pytest.fixture
def model():
    fitted = tiny().fit({name: series[:182] for name, series in PANEL.items()})
    return fitted.with_state(replace(fitted.state, base=LastWeek(fitted.state.base.shape), prompts=None, mixed=None))


def test_a_base_on_arrays_predicts_updates_and_backtests(model):
    table = forecast_table(model, PANEL, update=True)
    expected = [
        PANEL[name][time - pd.Timedelta(days=7)].first_value() for name, time in table[["series", "time"]].values[::50]
    ]
    assert_close(table["forecast"].to_numpy()[::50], expected)
    assert_close(model.update(PANEL).predict(HORIZON)[1], PANEL["b"].values()[-7:-3, :, None])


def test_every_window_carries_its_series_and_its_time(model):
    model.historical_forecasts(PANEL, start=CUTOFF, stride=31, retrain=False)
    [batch] = model.state.base.batches
    assert batch.series.tolist() == ["a"] * 4 + ["b"] * 4
    assert pd.Index(batch.origin[:2]).tolist() == [CUTOFF, pd.Timestamp("2020-08-01")]
    assert batch.period.tolist() == [6, 7, 8, 9] * 2
    assert np.abs(batch.past_target).max() < 5


@pytest.mark.parametrize("method", ["auto", "paper"])
def test_an_update_is_a_pure_function(series, train, method):
    model = tiny(method=method).fit(train)
    state, packed = model.state, model.state.prompts.pack()
    mixed = copy.deepcopy(state.mixed and state.mixed.pack())
    first, second = (update(state, model.panel(series), model.runner()).prompts.pack() for _ in range(2))
    np.testing.assert_equal(first, second)
    np.testing.assert_equal(state.prompts.pack(), packed)
    np.testing.assert_equal(state.mixed and state.mixed.pack(), mixed)
    assert (state.report.cutoff, len(state.history.series[0]), state.seen[0][-1][1]) == (
        train.end_time(),
        182,
        train.end_time(),
    )


def test_darts_own_tools_get_the_same_forecasts(train):
    model = tiny(input_chunk_length=4).fit(train)  # SHAP tries every subset of the lags
    dataset = SequentialTorchInferenceDataset(train, n=6, input_chunk_length=4, output_chunk_length=HORIZON)
    expected = model._clean().predict(6, train[-4:])  # they pass the look-back alone
    assert_close(model.predict_from_dataset(6, dataset)[0], expected)
    explainer = ShapExplainer(model, background_num_samples=20, shap_method="kernel")  # the default is slow to compile
    explained = explainer.explain(train[-6:]).get_shap_explanation_object(1)
    assert explained.values[-1].sum() + explained.base_values[-1] == pytest.approx(expected.first_value(), rel=1e-4)
