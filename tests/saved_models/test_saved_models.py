import json
from pathlib import Path

import numpy as np
import pytest

from darts_tdg import TemporalPromptForecaster
from tests.helpers import assert_close
from tests.saved_models.make import forecasts, table_forecasts

HERE = Path(__file__).parent


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/*.pt")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_model_opens_whole(path):
    expected = json.loads((path.parent / "forecasts.json").read_text())[path.stem]
    model = TemporalPromptForecaster.load(path)
    if model.state.lowest and all(lowest.min() >= 0 for lowest in model.state.lowest.values()):
        expected = np.clip(expected, 0, None)  # up to format 5, only a series that had touched zero had a floor
    assert_close(forecasts(model), expected, rtol=1e-4)


@pytest.mark.parametrize("path", sorted(HERE.glob("v*/table.model")), ids=lambda path: path.parent.name)
def test_a_released_model_remembers_its_table(path):
    saved = json.loads(path.with_suffix(".json").read_text())
    for found, expected in zip(table_forecasts(path), saved, strict=True):
        assert found == expected | {"mw": pytest.approx(expected["mw"], rel=1e-4)}


def test_every_format_version_has_models():
    assert {path.parent.name for path in HERE.glob("v*/*.pt")} == {
        f"v{n + 1}" for n in range(TemporalPromptForecaster.format_version())
    }
