import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

from darts_tdg import LinearDDAClassifier
from darts_tdg.tabular.estimator import DomainEstimator
from tests.saved_models.make_tabular import TABLE, behaviour

HERE = Path(__file__).parent
PATHS = sorted(HERE.glob("tabular_v*/*.pkl"))


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_released_estimator_opens_whole(path):
    expected = json.loads((path.parent / "outputs.json").read_text())[path.stem]
    np.testing.assert_allclose(
        behaviour(pickle.loads(path.read_bytes()), int(path.parent.name[9:])), expected, atol=1e-3
    )


@pytest.mark.parametrize("path", sorted(HERE.glob("tabular_v*/linear.pkl")), ids=lambda path: path.parent.name)
def test_the_domain_column_counts_as_an_input_in_every_version(path):
    model = pickle.loads(path.read_bytes())
    assert (model.feature_names_in_.tolist(), model.n_features_in_) == (list(TABLE), 4)


def test_every_format_version_has_estimators():
    assert {path.parent.name for path in PATHS} == {
        f"tabular_v{n + 1}" for n in range(DomainEstimator.format_version())
    }


def test_pickles_name_no_inner_module():
    resaved = [pickle.dumps(pickle.loads(path.read_bytes())) for path in PATHS]
    names = {text for data in resaved for _, text, _ in pickletools.genops(data) if str(text).startswith("darts_tdg.")}
    public = ("darts_model", "dda.deep", "dda.linear", "prompts.estimators")
    assert names == {f"darts_tdg.tabular.{module}" for module in public}


def test_a_newer_format_is_refused():
    with pytest.raises(ValueError, match="by a newer darts_tdg"):
        LinearDDAClassifier().__setstate__({"format_version": DomainEstimator.format_version() + 1})
