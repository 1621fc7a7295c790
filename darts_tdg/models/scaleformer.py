"""Scaleformer (Shabani et al., 2023): one Informer that refines its forecast from coarse to fine."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from darts.models.forecasting.pl_forecasting_module import io_processor
from darts.utils.data.torch_datasets.utils import ModuleStage, PLModuleInput, PLModuleOutput
from darts.utils.serialization import add_safe_globals
from torch import Tensor, nn

from darts_tdg.models.informer import Informer, checked_label_length, decoder_start
from darts_tdg.models.transformer import TransformerBase, TransformerModule
from darts_tdg.units import location_outputs

_MARGIN = 1e-3  # the formula is singular at the shapes 0 (Cauchy) and 2 (Gaussian)
# What a step holds, as the network is told.
_KNOWN, _ZERO_FILLED, _FORECAST = 0.0, 0.5, 1.0


class AdaptiveLoss(nn.Module):
    """The adaptive robust loss of Barron (2019): a negative log-likelihood whose shape and scale are learned."""

    def __init__(self, components: int) -> None:
        super().__init__()
        self.latent_shape = nn.Parameter(torch.zeros(components))
        self.log_scale = nn.Parameter(torch.zeros(components))

    @property
    def shape(self) -> Tensor:
        """The learned shape of the loss: 2 is a squared error, and lower values have heavier tails."""
        return _MARGIN + (2 - 2 * _MARGIN) * self.latent_shape.sigmoid()

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        shape = self.shape
        return (
            _robust_loss((prediction - target) / self.log_scale.exp(), shape) + self.log_scale + _log_partition(shape)
        )


def _robust_loss(x: Tensor, shape: Tensor) -> Tensor:
    return (2 - shape) / shape * torch.expm1(shape / 2 * torch.log1p(x.square() / (2 - shape)))


def _log_partition(shape: Tensor) -> Tensor:
    """The log of the integral of exp(-rho), by the midpoint rule in x = tan(angle), where the tails are finite."""
    count = 128
    angles = (torch.arange(count).to(shape)[:, None] + 0.5) * math.pi / (2 * count)
    return torch.logsumexp(-_robust_loss(angles.tan(), shape) - 2 * angles.cos().log(), dim=0) + math.log(
        math.pi / count
    )


class _ScaleformerModule(TransformerModule):
    """In training, the `state` of its output holds the point forecast at each scale but the finest."""

    def __init__(self, settings: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.scales, self.label_length = settings["scales"], settings["label_length"]
        # Coarse scales forecast means, so a likelihood's parameters come with one more output.
        outputs = self.n_targets * (self.n_parameters + (self.likelihood is not None))
        self.informer = Informer(self.past_width + 2, self.n_targets + self.future_width + 2, outputs, settings)
        self.adaptive_loss = AdaptiveLoss(self.n_targets) if settings["adaptive_loss"] else None

    @io_processor
    def forward(self, x_in: PLModuleInput) -> PLModuleOutput:
        past, future = self.sequences(x_in)
        forecasts: list[Tensor] = []
        for coarser, scale in zip([None, *self.scales], self.scales, strict=False):
            ahead, guess = _pooled(future, scale), None
            if coarser is not None:
                # Each scale is trained on its own loss alone.
                guess = _upsampled(forecasts[-1].detach() if self.training else forecasts[-1], coarser / scale)
            outputs, level = self._refine(_pooled(past.flip(1), scale).flip(1), ahead, guess, scale)
            forecasts.append(outputs[..., -1] + level)
        locations = past.new_tensor(location_outputs(self.likelihood))
        prediction = outputs[..., : self.n_parameters] + level[..., None] * locations
        if x_in.stage is not ModuleStage.TRAIN:
            return PLModuleOutput(prediction)
        restore = self.rin.inverse if self.rin else nn.Identity()
        return PLModuleOutput(prediction, [restore(forecast[..., None])[..., 0] for forecast in forecasts[:-1]])

    def _refine(self, past: Tensor, ahead: Tensor, guess: Tensor | None, scale: int) -> tuple[Tensor, Tensor]:
        """The outputs at one scale, and the level that cross-scale normalisation took from them."""
        history, covariates = past.tensor_split([self.n_targets], dim=2)
        guess = None if guess is None else guess[:, : ahead.shape[1]]
        level = (history if guess is None else torch.cat([history, guess], dim=1)).mean(dim=1, keepdim=True)
        # A rate or a shape cannot be given its level back, so the network has to see it.
        level = level * any(location_outputs(self.likelihood))
        if guess is None:
            placeholders = _with_scale_features(nn.functional.pad(ahead, (self.n_targets, 0)), scale, _ZERO_FILLED)
        else:
            placeholders = _with_scale_features(torch.cat([guess - level, ahead], dim=2), scale, _FORECAST)
        past = _with_scale_features(torch.cat([history - level, covariates], dim=2), scale, _KNOWN)
        start = decoder_start(past, math.ceil(self.label_length / scale), self.n_targets, self.future_width + 2)
        return self.informer(past, start, placeholders, scale).unflatten(-1, (self.n_targets, -1)), level

    def _compute_loss(self, output: PLModuleOutput, target: Tensor, criterion: Any, sample_weight: Any) -> Tensor:
        if output.state is None:
            return super()._compute_loss(output, target, criterion, sample_weight)
        weights = torch.ones_like(target) if sample_weight is None else sample_weight.expand_as(target)
        criterion = self.adaptive_loss or criterion
        losses = [super()._compute_loss(output, target, criterion, sample_weight).mean()]
        for scale, forecast in zip(self.scales, output.state, strict=False):
            shares = _pooled(weights, scale)
            pooled_target = _pooled(target * weights, scale) / shares.where(shares > 0, 1)
            errors = (forecast - pooled_target).square() if self.likelihood else criterion(forecast, pooled_target)
            losses.append((errors * shares).mean())
        return torch.stack(losses).mean()


def _pooled(x: Tensor, scale: int) -> Tensor:
    """Means of `scale` steps, counted from the first. The last may be of fewer."""
    padding = (0, 0, 0, -x.shape[1] % scale)
    steps = math.ceil(x.shape[1] / scale)
    sums, counts = (
        nn.functional.pad(part, padding).unflatten(1, (steps, scale)).sum(dim=2)
        for part in (x, x.new_ones(1, x.shape[1], 1))
    )
    return sums / counts


def _upsampled(x: Tensor, ratio: float) -> Tensor:
    return nn.functional.interpolate(x.mT, size=math.ceil(x.shape[1] * ratio), mode="linear").mT


def _with_scale_features(x: Tensor, scale: int, content: float) -> Tensor:
    return torch.cat([x, x.new_tensor([1 / scale - 0.5, content]).expand(*x.shape[:2], -1)], dim=2)


class ScaleformerModel(TransformerBase):
    """Scaleformer: one Informer that refines its forecast from coarse time scales to fine ones.

    Parameters
    ----------
    input_chunk_length, output_chunk_length, output_chunk_shift
        The steps of the look-back, of the forecast, and of the gap between them.
    d_model, nhead, num_encoder_layers, num_decoder_layers, dim_feedforward, dropout, factor, distil, label_length
        The network that all scales share, as in `InformerModel`.
    scales
        The steps that are averaged into one in each pass, falling to 1. Scales at which the whole horizon
        is one step are left out.
    adaptive_loss
        Whether to train with the adaptive robust loss, unless a `loss_fn` or a `likelihood` is given.
        Validation then reports the mean squared error.
    use_static_covariates, **kwargs
        As in `InformerModel`.

    Notes
    -----
    With a likelihood, coarse scales train on squared error. If it has no location, the level is not taken out.
    """

    _module_class = _ScaleformerModule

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
        scales: Sequence[int] = (16, 8, 4, 2, 1),
        adaptive_loss: bool = True,
        use_static_covariates: bool = True,
        **kwargs: Any,
    ) -> None:
        if list(scales) != sorted({int(scale) for scale in scales}, reverse=True) or list(scales[-1:]) != [1]:
            raise ValueError(f"`scales` must be falling integers that end with 1, received {scales!r}.")
        super().__init__(
            label_length=checked_label_length(label_length, input_chunk_length, output_chunk_length),
            scales=[int(scale) for scale in scales if scale < output_chunk_length or scale == 1],
            adaptive_loss=adaptive_loss and kwargs.get("loss_fn") is None and kwargs.get("likelihood") is None,
        )


add_safe_globals([ScaleformerModel])
