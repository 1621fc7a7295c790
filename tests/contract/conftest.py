"""The tests in this folder run on every base."""

import pytest

from tests.bases import BASES, NETWORKS, SIZES
from tests.helpers import UNBLENDED, tiny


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
def model(base, train):
    """Shared between tests, which must leave it as it is."""
    return tiny(base).fit(train)


@pytest.fixture(scope="session", params=[{}, UNBLENDED], ids=["default", "unblended"])
def either_model(request, base, model, train):
    """For tests that must hold both with the linear forecast and where the network alone makes the forecast."""
    return tiny(base, **request.param).fit(train) if request.param else model
