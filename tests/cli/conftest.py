from dataclasses import dataclass

import pytest

from darts_tdg.cli.main import main


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(command, *more, code=0):
        try:
            returned = main([*command.split(), *more])
        except SystemExit as stop:
            returned = stop.code
        outcome = Outcome(returned, *capsys.readouterr())
        assert outcome.code == code, outcome.err
        return outcome

    return run
