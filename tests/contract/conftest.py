"""The tests in this folder run on every base. To save time, only `make test-all` runs some of them on `ALIKE`."""

import os

import pytest

from tests.bases import BASES, NETWORKS, SIZES
from tests.helpers import tiny

# Each is called in the same way as another base.
ALIKE = {"NBEATSModel", "NHiTSModel", "NLinearModel", "TSMixerModel", "BlockRNNModel", "NHITS", "Informer", "TimeXer"}
ALIKE |= {"ScaleformerModel", "InformerModel", "XGBModel", "CatBoostModel", "RandomForestModel", "SKLearnModel"}


def pytest_collection_modifyitems(items):
    for item in () if os.environ.get("DARTS_TDG_ALL_BASES") else items:
        base = getattr(item, "callspec", None) and item.callspec.params.get("base")
        if item.path.name == "test_darts_contract.py" and getattr(base, "__name__", None) in ALIKE:
            item.add_marker(pytest.mark.skip("`make test-all` runs it."))


@pytest.fixture(scope="session", params=BASES, ids=lambda base: base.__name__)
def base(request):
    return request.param


@pytest.fixture(scope="session")
def with_network(base):
    if base not in NETWORKS:
        pytest.skip("It is about torch networks.")


@pytest.fixture(scope="session")
def with_sites(base):
    if base not in SIZES:
        pytest.skip("It is about prompts inside a network.")


@pytest.fixture(scope="session")
def one_of_each_kind(base):
    if base.__name__ not in ("TransformerModel", "TiDEModel", "Chronos2Model", "LightGBMModel", "NaiveEnsembleModel"):
        pytest.skip("It is slow, and is about what happens outside the base.")


@pytest.fixture(scope="session")
def model(base, train):
    """Shared between tests, which must leave it as it is."""
    return tiny(base).fit(train)
