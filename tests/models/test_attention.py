import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from darts_tdg.models.transformer import prob_sparse_attention


def random_heads(steps, seed=0):
    return torch.randn(3, 2, 2, steps, 4, generator=torch.Generator().manual_seed(seed))


@given(steps=st.integers(1, 40), causal=st.booleans(), seed=st.integers(0, 99))
def test_it_is_full_attention_when_every_query_is_kept(steps, causal, seed):
    heads = random_heads(steps, seed)
    full = scaled_dot_product_attention(*heads, is_causal=causal)
    torch.testing.assert_close(prob_sparse_attention(*heads, factor=steps, causal=causal), full)


@pytest.mark.parametrize("causal", [False, True])
def test_only_the_queries_with_uneven_scores_attend(causal):
    queries, keys, values = random_heads(200)
    sharp = torch.arange(200) % 11 == 10
    assert sharp.sum() == 3 * math.ceil(math.log(200))
    queries = queries * torch.where(sharp, 10, 0.01)[:, None]
    sparse = prob_sparse_attention(queries, keys, values, 3, causal, torch.Generator().manual_seed(0))
    full, even = (scaled_dot_product_attention(q, keys, values, is_causal=causal) for q in (queries, 0 * queries))
    torch.testing.assert_close(sparse, torch.where(sharp[:, None], full, even))
    assert not torch.allclose(sparse, full, atol=1e-4)
