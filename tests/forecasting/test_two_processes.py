import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from darts.models import TiDEModel

from darts_tdg import TemporalPromptForecaster
from darts_tdg.models import InformerModel
from tests.helpers import QUIET, daily, tiny

TWO = QUIET | {"accelerator": "cpu", "devices": 2}


def models(trainer):
    return {
        "auto": tiny(TiDEModel, dropout=0.0, pl_trainer_kwargs=trainer | {"strategy": "ddp"} if trainer else QUIET),
        "paper": tiny(InformerModel, method="paper", random_state=None, pl_trainer_kwargs=trainer or QUIET),
    }


def outcome(model):
    """Forecasts from several origins, before and after an update."""
    options = {"start": 190, "start_format": "position", "retrain": False, "stride": 10, "show_warnings": False}
    before = model.historical_forecasts(daily(260), **options).values()
    return np.stack([before, model.update(daily(230)).historical_forecasts(daily(260), **options).values()])


def main():
    for name, model in models(TWO).items():
        model.fit(daily(182)).save(f"{name}.pt")
        np.save(f"{name}{os.environ['LOCAL_RANK']}.npy", outcome(model))
    torch.distributed.barrier()


def test_both_processes_end_with_the_same_model(tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    subprocess.run([sys.executable, __file__], cwd=tmp_path, env=environment, check=True, timeout=300)
    assert sorted(path.name for path in tmp_path.glob("*.pt")) == ["auto.pt", "paper.pt"]
    for name in ("auto", "paper"):
        first, second = (np.load(tmp_path / f"{name}{rank}.npy") for rank in range(2))
        assert first.shape == (2, 7, 1)
        np.testing.assert_array_equal(first, second)
        loaded = TemporalPromptForecaster.load(tmp_path / f"{name}.pt", pl_trainer_kwargs=QUIET)
        np.testing.assert_allclose(outcome(loaded)[0], first[0], rtol=1e-5)
    alone = outcome(models(None)["auto"].fit(daily(182)))
    np.testing.assert_allclose(np.load(tmp_path / "auto0.npy"), alone, rtol=0.02)


def test_spawning_is_refused():
    with pytest.raises(ValueError, match="Use 'ddp'"):
        tiny(TiDEModel, pl_trainer_kwargs=TWO | {"strategy": "ddp_spawn"}).fit(daily(182))


if __name__ == "__main__":
    main()
