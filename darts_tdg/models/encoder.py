"""The backbone of "Prompting-based Temporal Domain Generalization" (appendix A.1): an encoder with a linear head."""

from typing import Any

import torch
from darts.models.forecasting.pl_forecasting_module import io_processor
from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput, PLModuleOutput, _parse_input_chunk_length
from darts.utils.serialization import add_safe_globals
from torch import Tensor, nn

from darts_tdg.models.transformer import EncoderLayer, LayerConfig, TransformerBase, TransformerModule
from darts_tdg.prompting.positions import sinusoids


class _Encoder(nn.Module):
    def __init__(self, size: LayerConfig, layers: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList(EncoderLayer(size) for _ in range(layers))

    def forward(self, x: Tensor, visible: Tensor | None) -> Tensor:
        """`visible` covers the last steps of `x`. What precedes them is a prompt."""
        if visible is not None:
            visible = nn.functional.pad(visible, (x.shape[1] - visible.shape[1], 0), value=True)
        for layer in self.layers:
            x = layer(x, visible)
        return x


class _EncoderModule(TransformerModule):
    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        size, self.shortest = LayerConfig.from_settings(settings), settings["min_input_chunk_length"]
        has_future = self.train_sample_shape["future_covariates"] is not None
        steps = self.input_chunk_length + has_future * self.output_chunk_length
        self.embedding = nn.Linear(self.past_width, size.width)
        self.future_embedding = nn.Linear(self.future_width, size.width) if has_future else None
        self.encoder = _Encoder(size, settings["num_encoder_layers"])
        self.head = nn.Linear(steps * size.width, self.output_chunk_length * self.n_targets * self.n_parameters)
        # A head this wide would otherwise make the first steps of training undo its own noise.
        nn.init.normal_(self.head.weight, std=0.1 / self.head.in_features**0.5)

    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        if self.shortest == self.input_chunk_length:
            return self._forecast(x_in, None)
        visible = ~x_in.past_target.isnan().any(dim=2)  # Darts pads a short series with NaN
        if x_in.stage is ModuleStage.TRAIN:
            hidden = torch.randint(self.input_chunk_length - self.shortest + 1, (len(visible), 1)).to(visible.device)
            visible &= torch.arange(self.input_chunk_length, device=visible.device) >= hidden
        # Hidden steps hold the mean of the others, so that instance normalisation learns nothing from them.
        target = x_in.past_target.where(visible[..., None], torch.nan)
        target = target.where(visible[..., None], target.nanmean(dim=1, keepdim=True).nan_to_num())
        return self._forecast(x_in.replace(past_target=target), visible)

    @io_processor
    def _forecast(self, x_in: PLModuleInput, visible: Tensor | None) -> PLModuleOutput:
        past, future = self.sequences(x_in)
        x = self.embedding(past if visible is None else past.where(visible[..., None], 0))
        if self.future_embedding is not None:
            x = torch.cat([x, self.future_embedding(future)], dim=1)
        if visible is not None:
            visible = nn.functional.pad(visible, (0, x.shape[1] - visible.shape[1]), value=True)
        positions = torch.arange(x.shape[1]).to(past)  # under mixed precision, the type of `x` would round them
        x = self.encoder(x + sinusoids(positions, x.shape[2]), visible)
        if visible is not None:
            x = x * visible[..., None]
        # The factor keeps one step of the optimiser from moving the forecast further as the look-back grows.
        outputs = self.head(x.flatten(1) / x.shape[1] ** 0.5)
        return PLModuleOutput(outputs.view(len(x), self.output_chunk_length, self.n_targets, -1))


class TransformerEncoderModel(TransformerBase):
    """A linear embedding, a transformer encoder, and a linear head that gives all steps in one pass.

    Parameters
    ----------
    input_chunk_length
        The look-back, or its (shortest, longest) length. With a range, each training window is cut to a
        random length in it, and a forecast needs only the shortest.
    output_chunk_length, output_chunk_shift
        The steps of the forecast, and of the gap before it.
    d_model, nhead, num_encoder_layers, dim_feedforward, dropout
        As in Darts' `TransformerModel`. The default sizes are the paper's.
    use_static_covariates
        Whether to read the static covariates of the series, if they have any.
    **kwargs
        The arguments of every Darts torch model, such as `likelihood`, `add_encoders` and `n_epochs`.

    Examples
    --------
    >>> from darts_tdg.data.synthetic import drifting_series
    >>> series = drifting_series(months=4, freq="D")
    >>> model = TransformerEncoderModel((7, 15), 15, n_epochs=1).fit(series, verbose=False)
    >>> len(model.predict(15, series[:9], verbose=False))
    15
    """

    _module_class = _EncoderModule

    def __init__(
        self,
        input_chunk_length: int | tuple[int, int],
        output_chunk_length: int,
        output_chunk_shift: int = 0,
        d_model: int = 64,
        nhead: int = 4,
        num_encoder_layers: int = 1,
        dim_feedforward: int = 128,
        dropout: float = 0.1,
        use_static_covariates: bool = True,
        **kwargs: Any,
    ) -> None:
        shortest, longest = _parse_input_chunk_length(input_chunk_length)
        super().__init__(input_chunk_length=longest)
        self._module_settings["min_input_chunk_length"] = shortest

    @property
    def min_input_chunk_length(self) -> int:
        """The shortest look-back from which the model can forecast."""
        return self._module_settings["min_input_chunk_length"]


add_safe_globals([TransformerEncoderModel])
