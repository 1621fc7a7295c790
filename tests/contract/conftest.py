"""The tests in this folder run on every base."""

import pytest

from tests.bases import BASES, NETWORKS, SIZES
from tests.helpers import tiny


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
