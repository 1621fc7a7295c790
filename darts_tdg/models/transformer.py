"""What the three transformers share: attention, the layers, and the base classes for Darts.

Layers take tensors of the shape (batch, steps, width), and normalise after each residual connection.
"""

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import torch
from darts.models.forecasting.pl_forecasting_module import PLForecastingModule
from darts.models.forecasting.torch_forecasting_model import MixedCovariatesTorchModel
from darts.utils.data.torch_datasets.utils import PLModuleInput
from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

# The constructor arguments that go to the network, of which each model has some.
_SIZES = ("d_model", "nhead", "num_encoder_layers", "num_decoder_layers", "dim_feedforward", "factor")
_SETTINGS = (*_SIZES, "dropout", "distil", "label_length", "scales", "adaptive_loss")


def prob_sparse_attention(
    queries: Tensor, keys: Tensor, values: Tensor, factor: int, causal: bool, generator: torch.Generator | None = None
) -> Tensor:
    """Informer's ProbSparse attention, on tensors of the shape (batch, heads, steps, width).

    The `factor` x ceil(ln L) queries with the least even scores attend fully, and the others evenly. A query's
    scores are estimated on as many sampled keys, so time and memory grow as L ln L.
    """
    steps, width = queries.shape[2:]
    with torch.no_grad():
        drawn = torch.randint(keys.shape[2], (_kept(keys.shape[2], factor), steps), generator=generator)
        by_step, keys_by_step = (x.movedim(2, 0).contiguous() for x in (queries, keys))
        scores = torch.stack([torch.linalg.vecdot(by_step, keys_by_step[draw]) for draw in drawn.to(keys.device)])
        active = (scores.amax(dim=0) - scores.mean(dim=0)).movedim(0, 2).topk(_kept(steps, factor)).indices[..., None]
    positions = torch.arange(keys.shape[2], device=keys.device)
    if causal:
        even, mask = values.cumsum(dim=2) / (positions[:, None] + 1), positions <= active
    else:
        even, mask = values.mean(dim=2, keepdim=True).expand(-1, -1, steps, -1), None
    rows = active.expand(-1, -1, -1, width)
    attended = scaled_dot_product_attention(queries.gather(2, rows), keys, values, mask)
    return even.to(attended.dtype).scatter(2, rows, attended)


def _kept(steps: int, factor: int) -> int:
    return min(max(factor * math.ceil(math.log(steps)), 1), steps)


class Attention(nn.Module):
    """Multi-head attention on (batch, steps, width). It is ProbSparse if it has a `factor`."""

    def __init__(self, width: int, heads: int, factor: int | None = None, causal: bool = False) -> None:
        super().__init__()
        self.heads, self.factor, self.causal = heads, factor, causal
        self.query, self.key, self.value, self.out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, visible: Tensor | None = None) -> Tensor:
        """`visible` marks the steps of `memory` that full attention may read."""
        projected = (self.query(x), self.key(memory), self.value(memory))
        queries, keys, values = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in projected)
        if self.factor is None:
            mask = None if visible is None else visible[:, None, None]
            mixed = scaled_dot_product_attention(queries, keys, values, mask, is_causal=self.causal)
        else:
            # Outside training, every call samples the same keys, so a forecast depends on its inputs alone.
            generator = None if self.training else torch.Generator().manual_seed(0)
            mixed = prob_sparse_attention(queries, keys, values, self.factor, self.causal, generator)
        return self.out(mixed.transpose(1, 2).flatten(2))


@dataclass(frozen=True)
class LayerConfig:
    """The sizes of a layer. With a `factor`, its self-attention is ProbSparse."""

    width: int
    heads: int
    hidden: int
    dropout: float
    factor: int | None

    @classmethod
    def from_settings(cls, settings: dict[str, Any]) -> Self:
        """The sizes of a layer, from a model's arguments."""
        width, heads, hidden = settings["d_model"], settings["nhead"], settings["dim_feedforward"]
        return cls(width, heads, hidden, settings["dropout"], settings.get("factor"))


class _Residual(nn.Module):
    def __init__(self, size: LayerConfig) -> None:
        super().__init__()
        self.dropout, self.norm = MonteCarloDropout(size.dropout), nn.LayerNorm(size.width)

    def forward(self, x: Tensor, change: Tensor) -> Tensor:
        return self.norm(x + self.dropout(change))


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward part."""

    def __init__(self, size: LayerConfig) -> None:
        super().__init__()
        self.attention, self.feed_forward = Attention(size.width, size.heads, size.factor), _feed_forward(size)
        self.after_attention, self.after_feed_forward = _Residual(size), _Residual(size)

    def forward(self, x: Tensor, visible: Tensor | None = None) -> Tensor:
        x = self.after_attention(x, self.attention(x, x, visible))
        return self.after_feed_forward(x, self.feed_forward(x))


class DecoderLayer(nn.Module):
    """Self-attention, attention to the encoder's output, and a feed-forward part."""

    def __init__(self, size: LayerConfig) -> None:
        super().__init__()
        self.attention = Attention(size.width, size.heads, size.factor, causal=True)
        self.cross_attention, self.feed_forward = Attention(size.width, size.heads), _feed_forward(size)
        self.after_attention, self.after_cross_attention, self.after_feed_forward = (_Residual(size) for _ in range(3))

    def forward(self, x: Tensor, memory: Tensor) -> Tensor:
        x = self.after_attention(x, self.attention(x, x))
        x = self.after_cross_attention(x, self.cross_attention(x, memory))
        return self.after_feed_forward(x, self.feed_forward(x))


def _feed_forward(size: LayerConfig) -> nn.Module:
    return nn.Sequential(
        nn.Linear(size.width, size.hidden),
        nn.GELU(),
        MonteCarloDropout(size.dropout),
        nn.Linear(size.hidden, size.width),
    )


class TransformerModule(PLForecastingModule):
    """The base of the Lightning modules. A look-back step has `past_width` features, a future one `future_width`."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shapes = {name: shape or (0, 0) for name, shape in self.train_sample_shape.items()}
        static = shapes["static_covariates"][0] * shapes["static_covariates"][1]
        self.future_width = shapes["future_covariates"][1] + static
        self.past_width = self.n_targets + shapes["past_covariates"][1] + self.future_width
        self.n_parameters = 1 if self.likelihood is None else self.likelihood.num_parameters

    def sequences(self, x_in: PLModuleInput) -> tuple[Tensor, Tensor]:
        """The look-back, which starts with the targets and ends with what is known ahead, and the horizon."""
        past, future = x_in.concatenate_past_features(), x_in.future_covariates
        if future is None:
            future = past.new_zeros(len(past), self.output_chunk_length, 0)
        if x_in.static_covariates is None:
            return past, future
        static = x_in.static_covariates.flatten(1)[:, None]
        past, future = (torch.cat([part, static.expand(-1, part.shape[1], -1)], dim=2) for part in (past, future))
        return past, future


class TransformerBase(MixedCovariatesTorchModel):
    """The Darts model around a `TransformerModule`. `overrides` replace arguments of the subclass's constructor."""

    _module_class: type[TransformerModule]

    def __init__(self, **overrides: Any) -> None:
        params = self.model_params | overrides
        super().__init__(**self._extract_torch_model_params(**params))
        self.pl_module_params = self._extract_pl_module_params(**params)
        self._considers_static_covariates = params["use_static_covariates"]
        for name in _SIZES:
            if name in params and not (isinstance(params[name], Integral) and params[name] > 0):
                raise ValueError(f"`{name}` must be a positive integer, received {params[name]!r}.")
        if params["d_model"] % params["nhead"]:
            raise ValueError(f"`d_model` ({params['d_model']}) must be a multiple of `nhead` ({params['nhead']}).")
        self._module_settings = {name: params[name] for name in _SETTINGS if name in params}

    def _create_model(self, train_sample: Any) -> TransformerModule:
        return self._module_class(settings=self._module_settings, **self.pl_module_params)

    @property
    def supports_static_covariates(self) -> bool:
        """True: static covariates are appended to every step."""
        return True
