"""The tests in this folder run on every base. To save time, only `make test-all` runs some of them on `ALIKE`."""

import pytest

from tests.bases import BASES, NETWORKS, SIZES
from tests.helpers import only_in_test_all, tiny

# Each is called in the same way as another base. Its sites are its own, so the tests `with_sites` always run.
ALIKE = {"NBEATSModel", "NHiTSModel", "NLinearModel", "TSMixerModel", "BlockRNNModel", "NHITS", "Informer", "TimeXer"}
ALIKE |= {"ScaleformerModel", "InformerModel", "XGBModel", "CatBoostModel", "RandomForestModel", "SKLearnModel"}
ALIKE |= {"DLinearModel", "TFTModel", "TransformerEncoderModel"}


def pytest_collection_modifyitems(items):
    for item in (item for item in items if item.path.parent.name == "contract" and hasattr(item, "callspec")):
        name = getattr(item.callspec.params.get("base"), "__name__", None)
        second_network = name == "TransformerModel" and "one_of_each_kind" in item.fixturenames
        if second_network or (name in ALIKE and "with_sites" not in item.fixturenames):
            item.add_marker(only_in_test_all)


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
