"""No command loses a model, or what another has learned."""

import multiprocessing
import resource
import shutil
import signal
import stat
import subprocess
import sys
import time
import uuid
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from darts_tdg import TemporalPromptForecaster, read_series
from darts_tdg.cli.main import main
from darts_tdg.files import locked
from tests.cli.test_commands import LINEAR, load, save
from tests.helpers import tiny

EVENTS = {}  # how many of each kind a whole update has
KINDS_OF_EVENT = {"call": lambda _, event: event == "call", "file": lambda file, _: file.endswith("files.py")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shops")
    table = pd.concat([load(244, seed, shop=name) for seed, name in enumerate("ab")])
    tiny().fit(read_series(table.query("date < '2020-07-01'"), "date", "mw", "shop")).save(folder / "model.pt")
    for name, rows in table.query("date >= '2020-07-01'").groupby("shop"):
        save(folder / f"{name}.csv", rows)
    return folder


@pytest.fixture
def model(run, folder):
    """Two shops from January to June, with July and August of each in a file of its own."""
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    return Path("model.pt")


def last_days(path):
    return [str(one.start_time() - one.freq)[:10] for one in TemporalPromptForecaster.load(path).predict(1)]


def mode(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


def update_when_told(table, start, waits):
    """In a process of its own. Sets `waits` when it sleeps, as it does while the lock is taken."""
    sleep = time.sleep
    time.sleep = lambda seconds: waits.set() or sleep(seconds)
    start.wait()
    sys.exit(main(["update", "model.pt", table, "-q"]))


def test_updates_wait_for_each_other_and_all_count(run, model):
    context = multiprocessing.get_context("fork")  # which saves the imports
    start, waits = context.Event(), {name: context.Event() for name in "bc"}
    save("c.csv", load(244, 2, shop="c")[182:])
    updates = [context.Process(target=update_when_told, args=(f"{n}.csv", start, waits[n]), daemon=True) for n in "bc"]
    for update in updates:
        update.start()
    with locked(model):
        start.set()
        assert all(event.wait(30) for event in waits.values())
        run("update model.pt a.csv")
    for update in updates:
        update.join(120)
    assert [update.exitcode for update in updates] == [0, 0]
    assert last_days(model) == ["2020-08-31"] * 3


def test_an_update_with_wrong_dates_is_undone_even_if_it_was_repeated(run, model):
    assert "nothing to undo" in run("undo model.pt", code=1).err
    before = model.read_bytes()
    save("late.csv", load(330, shop="a")[-62:])
    run("update model.pt late.csv"), run("update model.pt late.csv")
    after = model.read_bytes()
    run("undo model.pt")
    assert model.read_bytes() == before != after
    run("undo model.pt")
    assert model.read_bytes() == after
    run("undo model.pt"), run("update model.pt a.csv")
    assert last_days(model) == ["2020-08-31", "2020-06-30"]


def test_a_revised_value_is_undone_and_a_failed_update_is_no_change(run, model, monkeypatch):
    def interrupted(*_):
        raise KeyboardInterrupt

    run("update model.pt a.csv")
    before = model.read_bytes()
    save("revised.csv", load(244, shop="a")[-1:].eval("mw = mw + 5"))
    assert "Learned again with 1 corrected value" in run("update model.pt revised.csv").out
    monkeypatch.setattr(torch, "save", interrupted)
    run("update model.pt b.csv", code=130), run("undo model.pt")
    assert model.read_bytes() == before


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=6)
@given(share=st.floats(0, 1))
def test_an_update_that_is_interrupted_anywhere_leaves_a_model_that_opens(model, share):
    """Once at any call in the package, and once at any line that handles files."""

    def update(counts, stop=None):
        events = []

        def trace(frame, event, _):
            if "darts_tdg" not in (file := frame.f_code.co_filename):
                return None
            events.extend([event] * counts(file, event))
            if len(events) == stop:
                raise KeyboardInterrupt
            return trace if file.endswith("files.py") else None

        copy = shutil.copy(model, f"{uuid.uuid4()}.pt")
        sys.settrace(trace)
        try:
            code = main(["update", copy, "a.csv", "-q"])
        except KeyboardInterrupt:  # while the arguments are parsed
            code = 130
        finally:
            sys.settrace(None)
        assert last_days(copy) in [["2020-08-31", "2020-06-30"], *[["2020-06-30"] * 2] * bool(code)]
        return len(events)

    for kind, counts in KINDS_OF_EVENT.items():
        if kind not in EVENTS:
            EVENTS[kind] = update(counts)
        update(counts, 1 + int(share * (EVENTS[kind] - 1)))


def test_a_fit_is_undone_but_not_to_a_model_that_was_deleted(run, model):
    before, fit = model.read_bytes(), f"fit a.csv --time date --target mw --horizon 2 --out model.pt {LINEAR}"
    run(fit), run("undo model.pt")
    assert model.read_bytes() == before
    model.unlink()
    run(fit)
    assert "nothing to undo" in run("undo model.pt", code=1).err


def test_copies_are_as_private_as_the_model(run, model):
    run("update model.pt a.csv")
    model.chmod(0o600)
    run("update model.pt b.csv --out copy.pt"), run("update model.pt b.csv")
    assert [mode(name) for name in ("model.pt", "copy.pt", "model.pt.previous")] == [0o600] * 3


def test_a_read_only_model_stays(run, model):
    before = model.read_bytes()
    model.chmod(0o444)
    assert "it is read-only" in run("update model.pt a.csv", code=1).err
    with pytest.raises(PermissionError, match="read-only"):
        TemporalPromptForecaster.load(model).without_prompts().save(model)
    run("update model.pt a.csv --out copy.pt"), run("update copy.pt b.csv")
    assert model.read_bytes() == before


@pytest.mark.parametrize("options", ["", "--out copy.pt"])
def test_a_disk_without_room_gives_one_line(run, model, options):
    before, limits = model.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        [line] = run(f"update model.pt a.csv -q {options}", code=1).err.splitlines()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "too large" in line
    assert model.read_bytes() == before
    assert not [*Path().glob("*.tmp"), *Path().glob("copy.pt")]


def test_the_next_save_clears_what_a_killed_one_left(model):
    script = "import os; from darts_tdg.files import replacing\nwith replacing('model.pt'): os.kill(os.getpid(), 9)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == -signal.SIGKILL
    Path(".model.pt.notes.tmp").touch()
    assert len(list(Path().glob("*.tmp"))) == 2
    TemporalPromptForecaster.load(model).save(model)
    assert list(Path().glob("*.tmp")) == [Path(".model.pt.notes.tmp")]
