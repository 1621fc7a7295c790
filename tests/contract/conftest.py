"""The tests in this folder run on every base."""

import pytest

from tests.bases import SIZES
from tests.helpers import tiny


@pytest.fixture(scope="session", params=SIZES, ids=lambda base: base.__name__)
def base(request):
    return request.param


@pytest.fixture(scope="session")
def model(base, train):
    """Shared between tests, which must leave it as it is."""
    return tiny(base).fit(train)
