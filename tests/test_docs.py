import re
from pathlib import Path

import matplotlib
import pytest

matplotlib.use("Agg")
DOCS = Path(__file__).parents[1] / "docs"


PAGES = dict.fromkeys(["forecaster.md", "updating.md", "backbones.md", "crypto.md"], "Data cutoff")


@pytest.mark.parametrize(("page", "summary"), [*PAGES.items(), ("classification.md", "uses linear DDA")])
def test_the_examples_run(page, summary, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        exec(block, names)
    assert summary in names["model"].summary()
