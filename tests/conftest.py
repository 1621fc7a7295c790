import os

import pytest
import torch
from darts.models import TiDEModel, TransformerModel
from hypothesis import settings

from tests.helpers import daily, tiny

# The thread count changes how sums are rounded, so child processes must use the same one.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
settings.register_profile("quick", max_examples=15, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", params=[TransformerModel, TiDEModel], ids=lambda base: base.__name__)
def base(request):
    return request.param


@pytest.fixture(scope="session")
def series():
    """January to October 2020."""
    return daily(305)


@pytest.fixture(scope="session")
def train(series):
    """January to June 2020."""
    return series[:182]


@pytest.fixture(scope="session")
def model(base, train):
    """Shared between tests, which must leave it as it is."""
    return tiny(base).fit(train)
