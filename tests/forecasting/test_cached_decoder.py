import pytest
import torch
from darts.models import TransformerModel
from darts.utils.data.torch_datasets.utils import PLModuleInput
from darts.utils.likelihood_models import QuantileRegression

from darts_tdg.prompting.sites import Prompt
from tests.helpers import LOOK_BACK, daily, tiny

WINDOWS = PLModuleInput(torch.randn(3, LOOK_BACK, 1, generator=torch.Generator().manual_seed(0)))


@pytest.mark.parametrize(
    "options",
    [
        {"num_decoder_layers": 2, "activation": "gelu"},
        {"likelihood": QuantileRegression([0.1, 0.5, 0.9])},
        {"norm_type": "RMSNorm"},
        {"activation": "SwiGLU"},
    ],
    ids=str,
)
def test_cached_decoding_equals_darts_decoding(options):
    series = daily(40, columns=("a", "b"))
    network = tiny(TransformerModel, method="none", **options).fit(series, series).state.base.network
    windows = PLModuleInput(WINDOWS.past_target.repeat(1, 1, 2), WINDOWS.past_target.repeat(1, 1, 2).flip(0))
    zeros = Prompt(modulation=torch.zeros(3, network.sites.modulation_size))
    torch.testing.assert_close(network(windows, zeros).prediction, network.base(windows).prediction)
