import sys

from darts_tdg import demo


def test_the_demo_prints_a_table_and_saves_a_plot(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(demo, "TEST_MONTHS", 1)
    monkeypatch.setattr(sys, "argv", ["demo", "--months", "3", "--quiet"])
    demo.main()
    assert "without_prompts" in capsys.readouterr().out
    assert [path.name for path in tmp_path.iterdir()] == ["demo.png"]
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")
