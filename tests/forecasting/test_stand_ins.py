"""Copies of a base that give out-of-sample errors on its training data."""

import numpy as np
import pandas as pd
import pytest
from darts.models import CatBoostModel, LinearRegressionModel, NaiveEnsembleModel, SKLearnModel, TiDEModel
from sklearn.tree import DecisionTreeRegressor

from darts_tdg.forecasting.bases.folds import folds
from darts_tdg.forecasting.bases.training import FitOptions
from darts_tdg.forecasting.bases.training_set import TrainingSet
from darts_tdg.prompting.sites import NO_PROMPT
from tests.helpers import HORIZON, daily, darts_model, tiny, with_values_at

PANEL = [daily(400), daily(300, 1, start="2020-03-03")]


def memoriser():
    return darts_model(SKLearnModel, model=DecisionTreeRegressor(random_state=0))


def trained(model, series=PANEL, auto=True):
    """The result of training the base of `model`, and a function for a base's mean error on some training rows."""
    state, panel = model.fit(series).state, model.panel(series)
    windows = state.windows(panel).scaled(state.scaling, "float64")
    data = TrainingSet(panel, state.schema, state.sample_shapes, windows, windows.rows())

    def error(base, rows):
        batch = windows.batch(rows)
        return np.abs(base.forecast(batch, NO_PROMPT, model.forecast_options(HORIZON))[0] - batch.future_target).mean()

    return state.spec.train(data, FitOptions(1, 64), model.runner(), auto), data, error


@pytest.mark.parametrize(
    "base",
    [memoriser, lambda: memoriser().fit(PANEL), lambda: NaiveEnsembleModel([memoriser(), memoriser()])],
    ids=["unfitted", "fitted", "in an ensemble"],
)
def test_stand_ins_have_the_errors_of_unseen_data(base):
    result, data, error = trained(tiny(base(), method="none"))
    assert sorted(np.concatenate([rows for _, rows in result.stand_ins])) == sorted(data.rows)
    assert error(result.base, data.rows) < 1e-9
    spread = data.windows.values["series"].std()
    assert all(0.05 * spread < error(*pair) < 0.5 * spread for pair in result.stand_ins)


def test_only_what_a_fitted_base_has_seen_needs_a_stand_in():
    result, data, _ = trained(tiny(memoriser().fit(PANEL[0][:200]), method="none"))
    covered = np.concatenate([rows for _, rows in result.stand_ins])
    assert sorted(covered) == sorted(data.rows[data.windows.times[data.rows] <= PANEL[0].time_index[199]])
    later = trained(tiny(memoriser().fit(PANEL[0][:200]), method="none"), PANEL[0][195:])[0]
    assert later.stand_ins == []


@pytest.mark.parametrize(
    ("base", "auto"),
    [
        (lambda: LinearRegressionModel, True),
        (lambda: NaiveEnsembleModel([darts_model(LinearRegressionModel)] * 2), True),
        (memoriser, False),
    ],
    ids=["linear", "linear ensemble", "another method"],
)
def test_some_bases_need_none(base, auto):
    assert trained(tiny(base(), method="none"), auto=auto)[0].stand_ins == []


def test_a_fold_that_holds_all_the_events_gets_none():
    events = with_values_at(daily(100) * 0, [50, 52], 1)
    assert len(trained(tiny(CatBoostModel, method="none"), events)[0].stand_ins) == 2


def test_a_network_needs_none():
    result = trained(tiny(TiDEModel, method="none", pl_trainer_kwargs={"precision": 64}), PANEL[0][:60])[0]
    assert (result.stand_ins, result.batches) == ([], 1)


def test_folds_are_long_blocks_of_time_that_share_no_label():
    data = trained(tiny(LinearRegressionModel, method="none"))[1]
    times = data.windows.times
    parts = list(folds(data.windows, data.rows, None))
    assert len(parts) == 3
    for train, own in parts:
        labels = [times[rows[:, None] + np.arange(HORIZON)] for rows in (train, own)]
        assert not np.intersect1d(*labels).size
        assert len(train) > len(data.rows) / 2
        assert sorted(own) == sorted(data.rows[np.isin(times[data.rows], times[own])])
        blocks = 1 + (np.diff(np.unique(times[own])) > pd.Timedelta(days=1)).sum()
        assert 6 <= blocks <= 8
