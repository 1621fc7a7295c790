"""Algorithm 1 of "Prompting-based Temporal Domain Generalization".

Where the paper is silent: labels that cross into the next period are masked when a period's token is fitted. The first
period gets the generator's offset alone. For a period without data, or further ahead, the generator sees the last token
again. With under three periods there is only the generic token.
"""

import copy
import math
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from darts_tdg.prompting.data import Budget, Samples, TrainingData
from darts_tdg.prompting.positions import sinusoids
from darts_tdg.prompting.prompts import Ablation, Promptable, Prompts
from darts_tdg.prompting.sites import NO_PROMPT, Prompt
from darts_tdg.prompting.training import MAX_VALIDATION_SAMPLES, Runner
from darts_tdg.serialization import load_weights, weights_of

MAX_AHEAD = 60  # periods further past the data share the prompt of this one
GENERATOR_HIDDEN_SIZE = 128
TOKEN_RATE = 0.03
GENERIC_RATE = 0.02
GENERATOR_RATE = 1e-4
UPDATE_STEPS = 20
PROBE_SHARE = 0.25  # of a token, to test its direction without overshooting


class TemporalPromptGenerator(nn.Module):
    """A causal one-layer transformer. Row t of its output is P_T(t), computed from P_S of earlier periods.

    The transformer gives the change from P_S(t - 1), which passes through a residual connection of the weight `carry`.
    """

    carry: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.encoder = nn.TransformerEncoderLayer(width, 1, GENERATOR_HIDDEN_SIZE, dropout=0.0)
        self.head = nn.Linear(width, width, bias=False)
        self.offset = nn.Parameter(torch.zeros(width))
        self.register_buffer("carry", torch.ones(()))
        nn.init.zeros_(self.head.weight)

    def forward(self, specific: Tensor) -> Tensor:
        length, width = specific.shape
        positions = sinusoids(torch.arange(length).to(specific), width)
        mask = nn.Transformer.generate_square_subsequent_mask(length, specific.device, specific.dtype)
        steps = self.carry * specific + self.head(self.encoder(specific + positions, mask, is_causal=True))
        # The first period has no history, so it gets the offset alone.
        return self.offset + torch.cat([torch.zeros_like(steps[:1]), steps])


class PaperPrompts(nn.Module, Prompts):
    """The domain-specific prompts P_S, the generator of the temporal prompts P_T, and the generic prompt P_G.

    A network that was trained without tokens pays them almost no attention. So their sum, times `shift_gain`, is also
    added to each step of the sequence that they precede.
    """

    seen: Tensor
    shift_gain: Tensor

    def __init__(
        self, width: int, n_periods: int, generic: bool, temporal: bool, token_rate: float = TOKEN_RATE
    ) -> None:
        super().__init__()
        self.token_rate = token_rate
        self.generic = nn.Parameter(torch.zeros(width)) if generic else None
        self.generator = TemporalPromptGenerator(width) if temporal else None
        self.specific = nn.Parameter(torch.zeros(n_periods if temporal else 0, width))
        self.register_buffer("seen", torch.zeros(len(self.specific), dtype=torch.bool))
        self.register_buffer("shift_gain", torch.ones(()))
        self._ablation: str | None = None

    def pack(self) -> dict[str, Any]:
        n_periods, width = self.specific.shape
        parts = {"generic": self.generic is not None, "temporal": self.generator is not None}
        config = {"width": width, "n_periods": n_periods, "token_rate": self.token_rate} | parts
        return {"method": "paper", "config": config, "weights": weights_of(self)}

    @classmethod
    def unpack(cls, config: dict[str, Any], weights: dict[str, np.ndarray], dtype: torch.dtype) -> Self:
        prompts = cls(**config).to(dtype).eval().requires_grad_(False)
        load_weights(prompts, weights)
        return prompts

    def forward(self, periods: Tensor) -> Prompt:
        """[P_T(t); P_G] for each sample's period t."""
        tokens = []
        if self.generator is not None:
            if self._ablation == "last":  # alone, as it was trained
                return self.with_tokens(self._history(len(self.seen))[(periods - 1).clamp(0, len(self.seen) - 1), None])
            tokens.append(self._temporal(periods))
        if self.generic is not None:
            tokens.append(self.generic.expand(len(periods), -1))
        return self.with_tokens(torch.stack(tokens, dim=1)) if tokens else NO_PROMPT

    def with_tokens(self, tokens: Tensor) -> Prompt:
        """The prompt that gives a network these tokens, of the shape (batch, tokens, width)."""
        return Prompt(tokens=tokens, shift=self.shift_gain * tokens.sum(dim=1))

    def updated(self, network: Promptable, samples: Samples, runner: Runner) -> Self:
        """Fit P_S of each new period, starting from the one before. The generator and P_G stay as they are."""
        if self.generator is None:
            return self
        new = copy.deepcopy(self)
        with runner.holding(network, new):
            for own in runner.progress("New periods", samples.split()):
                length = max(len(new.seen), own.periods[0] + 1)
                new.specific = nn.Parameter(new._history(length))
                new.seen = nn.functional.pad(new.seen, (0, length - len(new.seen)))
                groups = [{"params": [new.specific], "lr": self.token_rate}]
                budget = Budget(min(UPDATE_STEPS, math.ceil(len(own) / 32)))
                runner.refine_prompts(partial(new.specific_loss, network), groups, own, budget)
                new.seen[own.periods[0]] = True
        return new.requires_grad_(False)

    def specific_loss(self, network: Promptable, batch: Any) -> Tensor:
        """The loss of a batch in which each sample gets P_S of its own period."""
        batch = network.on_device(batch)
        return network.loss(batch, self.with_tokens(self.specific[batch.period, None]))

    def ablated(self, keep: Ablation) -> Self:
        new = copy.deepcopy(self)
        new._ablation = keep
        return new

    def vectors(self, periods: np.ndarray) -> np.ndarray:
        if self.generator is None:
            return np.zeros((len(periods), self.specific.shape[1]))
        return self._temporal(torch.tensor(periods, device=self.seen.device)).cpu().double().numpy()

    def describe(self) -> str:
        parts = {"the generic prompt": self.generic, "one from the paper's generator for each period": self.generator}
        return " and ".join(text for text, part in parts.items() if part is not None)

    def _temporal(self, periods: Tensor) -> Tensor:
        assert self.generator is not None
        if self._ablation == "generic":
            return self.generator(self._history(len(self.seen)))[1:].mean(dim=0).expand(len(periods), -1)
        periods = periods.clamp(0, len(self.seen) - 1 + MAX_AHEAD)
        return self.generator(self._history(max(int(periods.max()), 1)))[periods]

    def _history(self, length: int) -> Tensor:
        """P_S of the first periods. One without data, be it a gap or the future, repeats the one before."""
        rows = torch.arange(length, device=self.seen.device).clamp(max=len(self.seen) - 1)
        return self.specific.detach()[(rows * self.seen[rows]).cummax(0).values]


def fit_paper_prompts(
    network: Promptable,
    data: TrainingData,
    runner: Runner,
    budget: Budget,
    generic: bool,
    temporal: bool,
    sequential: bool,
) -> PaperPrompts:
    """Learn the prompts for a trained, frozen network."""
    prompts = PaperPrompts(network.sites.entry.width, data.n_periods, generic, temporal)
    prompts.to(next(network.parameters()).dtype)
    if temporal:
        learn_specific_prompts(prompts, network, data.by_period, runner, budget)
    learn_temporal_prompts(prompts, network, data, runner, budget, sequential)
    return prompts.requires_grad_(False)


def learn_specific_prompts(
    prompts: PaperPrompts, network: Promptable, samples: Samples, runner: Runner, budget: Budget
) -> None:
    """Lines 3 to 10. No parameter is shared between periods, so all of them train in the same batches."""
    objective = partial(prompts.specific_loss, network)
    groups = [{"params": [prompts.specific], "lr": prompts.token_rate}]
    runner.fit_prompts("Period prompts", objective, prompts, groups, network, samples, None, budget)
    prompts.seen[np.unique(samples.periods)] = True
    prompts.specific.requires_grad_(False)


def learn_temporal_prompts(
    prompts: PaperPrompts, network: Promptable, data: TrainingData, runner: Runner, budget: Budget, sequential: bool
) -> None:
    """Lines 11 to 20, or appendix A.2 when not `sequential`.

    Where tokens persist, P_T(t) starts as P_S(t - 1), so what is learned here is the change from one period to the
    next. A forecast adds it to the last P_S, and so continues the drift.
    """
    groups: list[dict[str, Any]] = (
        [] if prompts.generic is None else [{"params": [prompts.generic], "lr": GENERIC_RATE}]
    )
    train, held_out = data.train, data.held_out
    if generator := prompts.generator:
        groups.append({"params": list(generator.parameters()), "lr": GENERATOR_RATE})
        train, held_out = _after_first_period(train), _after_first_period(held_out)
        with runner.holding(network, prompts):
            generator.carry.fill_(_tokens_persist(prompts, network, held_out or train))
    runner.fit_prompts(
        "Prompt generator" if generator else "Generic prompt",
        lambda batch: network.loss(batch, prompts(batch.period)),
        prompts,
        groups,
        network,
        train,
        held_out,
        budget,
        in_order=sequential and generator is not None,
    )


def _tokens_persist(prompts: PaperPrompts, network: Promptable, samples: Samples) -> bool:
    """Whether a step towards P_S of the period before, which has not seen these samples, lowers their loss."""
    previous, samples = prompts.ablated("last"), samples.thinned(MAX_VALIDATION_SAMPLES)

    def loss(share: float) -> float:
        return network.mean_loss(samples, lambda periods: prompts.with_tokens(share * previous(periods).tokens))

    return loss(PROBE_SHARE) < loss(0)


def _after_first_period(samples: Samples) -> Samples:
    return samples.where(samples.periods > 0)
