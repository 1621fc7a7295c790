"""Informer (Zhou et al., 2021): ProbSparse attention, distilling, and all steps in one pass."""

from typing import Any

import torch
from darts.models.forecasting.pl_forecasting_module import io_processor
from darts.utils.data.torch_datasets.utils import PLModuleInput, PLModuleOutput
from darts.utils.serialization import add_safe_globals
from darts.utils.torch import MonteCarloDropout
from torch import Tensor, nn

from darts_tdg.models.transformer import DecoderLayer, EncoderLayer, LayerConfig, TransformerBase, TransformerModule
from darts_tdg.prompting.positions import sinusoids


class _Embedding(nn.Module):
    def __init__(self, features: int, size: LayerConfig) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(features, size.width, 3, padding=1, padding_mode="replicate")
        self.dropout = MonteCarloDropout(size.dropout)

    def forward(self, x: Tensor, positions: Tensor) -> Tensor:
        embedded = self.convolution(x.mT).mT
        return self.dropout(embedded + sinusoids(positions, embedded.shape[-1]))


class _Distilling(nn.Module):
    """Self-attention distilling: a convolution and max pooling that halve the length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(width, width, 3, padding=1, padding_mode="replicate")
        self.norm = nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[1] == 1:
            return x
        return nn.functional.max_pool1d(nn.functional.elu(self.norm(self.convolution(x.mT))), 3, 2, padding=1).mT


class _Encoder(nn.Module):
    def __init__(self, size: LayerConfig, layers: int, distil: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(size) for _ in range(layers))
        self.between = nn.ModuleList(_Distilling(size.width) if distil else nn.Identity() for _ in range(layers - 1))

    def forward(self, x: Tensor, steps: int) -> Tensor:
        """The last `steps` of `x` are the series. What precedes them is a prompt, and is not pooled."""
        tokens = x.shape[1] - steps
        for layer, distilling in zip(self.layers, self.between, strict=False):
            x = layer(x)
            x = torch.cat([x[:, :tokens], distilling(x[:, tokens:])], dim=1)
        return self.layers[-1](x)


class Informer(nn.Module):
    """Maps the look-back, and the decoder's start steps and placeholders, to `outputs` for each placeholder."""

    def __init__(self, past_width: int, decoder_width: int, outputs: int, settings: dict[str, Any]) -> None:
        super().__init__()
        size = LayerConfig.from_settings(settings)
        self.encoder_embedding, self.decoder_embedding = _Embedding(past_width, size), _Embedding(decoder_width, size)
        self.encoder = _Encoder(size, settings["num_encoder_layers"], settings["distil"])
        self.decoder = nn.ModuleList(DecoderLayer(size) for _ in range(settings["num_decoder_layers"]))
        self.head = nn.Linear(size.width, outputs)

    def forward(self, past: Tensor, start: Tensor, placeholders: Tensor, spacing: int = 1) -> Tensor:
        look_back, horizon = past.shape[1], placeholders.shape[1]
        positions = spacing * torch.arange(look_back + horizon).to(past)
        memory = self.encoder(self.encoder_embedding(past, positions[:look_back]), look_back)
        x = self.decoder_embedding(torch.cat([start, placeholders], dim=1), positions[look_back - start.shape[1] :])
        for layer in self.decoder:
            x = layer(x, memory)
        return self.head(x[:, -horizon:])


class _InformerModule(TransformerModule):
    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.label_length = settings["label_length"]
        outputs = self.n_targets * self.n_parameters
        self.informer = Informer(self.past_width, self.n_targets + self.future_width, outputs, settings)

    @io_processor
    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        past, future = self.sequences(x_in)
        start = decoder_start(past, self.label_length, self.n_targets, self.future_width)
        outputs = self.informer(past, start, nn.functional.pad(future, (self.n_targets, 0)))
        return PLModuleOutput(outputs.unflatten(-1, (self.n_targets, -1)))


def decoder_start(past: Tensor, steps: int, n_targets: int, future_width: int) -> Tensor:
    """The last `steps` of the look-back, without its past covariates."""
    recent = past[:, past.shape[1] - steps :]
    return torch.cat([recent[..., :n_targets], recent[..., past.shape[2] - future_width :]], dim=2)


def checked_label_length(label_length: int | None, look_back: int, horizon: int) -> int:
    """How many known steps the decoder starts from: the given number, checked, or a default."""
    if label_length is None:
        return min(look_back, 2 * horizon)
    if not 0 <= label_length <= look_back:
        raise ValueError(f"`label_length` must be from 0 to `input_chunk_length` ({look_back}), not {label_length}.")
    return label_length


class InformerModel(TransformerBase):
    """Informer, a transformer for long look-backs.

    Parameters
    ----------
    input_chunk_length, output_chunk_length, output_chunk_shift
        The steps of the look-back, of the forecast, and of the gap between them.
    d_model, nhead, num_encoder_layers, num_decoder_layers, dim_feedforward, dropout
        The sizes of the network and its dropout rate, as in Darts' `TransformerModel`.
    factor
        In self-attention over L steps, `factor` x ceil(ln L) queries attend fully.
    distil
        Whether to halve the length between encoder layers.
    label_length
        The known steps that the decoder starts from. By default, two horizons.
    use_static_covariates
        Whether to read the static covariates of the series, if they have any.
    **kwargs
        The arguments of every Darts torch model, such as `likelihood`, `add_encoders` and `n_epochs`.

    Notes
    -----
    Unlike in the paper, the decoder's other queries take the running mean of the values and not their sum, and outside
    training the sampled keys are fixed. ProbSparse attention saves time from about 336 steps on, and no memory.

    Examples
    --------
    >>> from darts_tdg.data.synthetic import drifting_series
    >>> model = InformerModel(28, 7, n_epochs=1).fit(drifting_series(months=4, freq="D"), verbose=False)
    >>> model.predict(7, verbose=False) == model.predict(7, verbose=False)
    True
    """

    _module_class = _InformerModule

    def __init__(
        self,
        input_chunk_length: int,
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        d_model: int = 32,
        nhead: int = 2,
        num_encoder_layers: int = 2,
        num_decoder_layers: int = 1,
        dim_feedforward: int = 64,
        dropout: float = 0.05,
        factor: int = 3,
        distil: bool = True,
        label_length: int | None = None,
        use_static_covariates: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(label_length=checked_label_length(label_length, input_chunk_length, output_chunk_length))


add_safe_globals([InformerModel])
