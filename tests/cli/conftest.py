from dataclasses import dataclass

import pytest
from darts.models import TiDEModel

from darts_tdg.cli.main import main
from darts_tdg.forecasting import pretraining
from darts_tdg.forecasting.backbones.table import find_backbone


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, with a base that trains in a moment."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pretraining, "MAX_PASSES", 1)
    monkeypatch.setattr(pretraining, "CHECKS", 2)
    monkeypatch.setitem(find_backbone(TiDEModel, {}).defaults, "hidden_size", 8)

    def run(command, *more, code=0):
        try:
            returned = main([*command.split(), *more])
        except SystemExit as stop:
            returned = stop.code
        outcome = Outcome(returned, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
