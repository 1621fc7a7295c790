"""A comparison in a few sentences, of which the first names the best choice."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from darts_tdg.evaluation.metrics import LOWEST
from darts_tdg.evaluation.scores import Scores

PROMPTED = ("left_alone", "updated", "generic_only", "last_prompt")
NEGLIGIBLE = 0.005
# The rows that a user can choose, from the least effort to the most. Their own models come between the two groups.
_SIMPLE = {
    "constant": "a constant forecast",
    "seasonal_naive": "the value a season earlier",
    "linear": "linear regression",
    "trees": "boosted trees",
    "without_prompts": "the same base alone",
    "base": "the base trained once",
}
_RETRAINED = {"fine_tuned": "fine-tuning each period", "retrained": "retraining each period"}


@dataclass(frozen=True)
class Terms:
    """How a verdict speaks of the `method`, a plural, of the `units` of a test, and of how many a test `needs`.

    `retrained` names the rows that take more effort than the method, from the least to the most.
    """

    method: str = "prompts"
    units: str = "origins"
    needs: str = "to span about nine horizons"
    retrained: Mapping[str, str] = field(default_factory=_RETRAINED.copy)

    @property
    def elaborate(self) -> dict[str, str]:
        """The names of the method's rows, and of those that take more effort."""
        own = {"updated": f"{self.method}, updated each period", "left_alone": f"{self.method}, never updated"}
        return {**own, **self.retrained}

    def named(self, row: str) -> str:
        """A row's name in a sentence."""
        return (_SIMPLE | self.elaborate).get(row, row)


@dataclass(frozen=True)
class Verdict:
    """The row that is the `best` choice, the `headline` that says so, and the `finding` behind it."""

    best: str
    headline: str
    finding: str

    @classmethod
    def of(cls, scores: Scores, terms: Terms | None = None) -> Self:
        """The best choice has the best score, or is simpler than the row that has and is all but level with it.

        Any row can beat the constant by luck on noise, so the constant is the best choice unless it is clearly beaten.
        """
        losses, terms = scores.metric.loss(scores.overall).dropna(), terms or Terms()
        own = [row for row in losses.index if row not in (*_SIMPLE, *terms.elaborate, *PROMPTED)]
        losses = losses[[row for row in (*_SIMPLE, *own, *terms.elaborate) if row in losses]]
        if "left_alone" in losses and not _beats(scores, "left_alone", "updated"):
            losses = losses.drop("left_alone")
        leader = str(losses.idxmin())
        best = next(row for row in losses.index if not (_ahead(scores, leader, row) or _clear(scores, leader, row)))
        if unbeaten := "constant" in losses and not (scores.resamples.empty or _clear(scores, leader, "constant")):
            best = "constant"
        others = losses.drop(list(PROMPTED), errors="ignore") if best in PROMPTED else losses[["updated"]]
        rival = str(others.idxmin()) if len(others) else None
        figure = f"gives {_compared(scores, terms, best, rival)}" if rival else "has no rival with a score"
        if scores.resamples.empty:
            finding = f"A test needs {terms.needs}. In the lead so far: {terms.named(best)}. That {figure}."
            return cls(best, f"There are too few {terms.units} to tell which is best", finding)
        next_best = ", the next best" * (best in PROMPTED and rival is not None)
        lead = f"That {figure}{next_best}{_noise(scores, best, rival) if rival else ''}."
        repeated = (best, rival) == ("updated", "without_prompts")  # which the next sentence says
        sentences = [lead] * (not repeated) + ["No method clearly beats it."] * unbeaten + _on_prompts(scores, terms)
        return cls(best, f"Best choice: {terms.named(best)}", " ".join(sentences))

    def __str__(self) -> str:
        return f"{self.headline}. {self.finding}"


def _on_prompts(scores: Scores, terms: Terms) -> list[str]:
    """Whether the prompts help their base, and how updates compare with retraining."""
    rows, method = scores.overall.dropna().index, terms.method.capitalize()
    if "without_prompts" not in rows:
        return []
    figure = f"updated each period, they give {_compared(scores, terms, 'updated', 'without_prompts')}"
    if not _beats(scores, "updated", "without_prompts"):
        clearly = "clearly " if _ahead(scores, "updated", "without_prompts") else ""
        parts = [f"{method} do not {clearly}help here: {figure}{_noise(scores, 'updated', 'without_prompts')}"]
    elif "constant" in rows and not _clear(scores, "updated", "constant"):
        parts = [f"The model does not clearly beat a constant forecast, even with {terms.method}: {figure}"]
    else:
        parts = [f"{method} help here: {figure}"]
        if "generic_only" in rows and not _beats(scores, "updated", "generic_only"):
            parts.append("the generic prompt alone does about as well")
    sentences = ["; ".join(parts) + "."]
    if "retrained" in rows:
        retraining = _compared(scores, terms, "updated", "retrained") + _noise(scores, "updated", "retrained")
        sentences.append(f"Updates give {retraining}.")
    return sentences


def _compared(scores: Scores, terms: Terms, row: str, other: str) -> str:
    label, own, theirs = scores.metric.label, scores.overall[row], scores.overall[other]
    if scores.metric.best != LOWEST or min(own, theirs) <= 0:
        return f"{label} {own:.4g}, against {theirs:.4g} for {terms.named(other)}"
    return f"{label} {abs(own / theirs - 1):.1%} {'lower' if own <= theirs else 'higher'} than {terms.named(other)}"


def _noise(scores: Scores, row: str, other: str) -> str:
    return "" if _clear(scores, row, other) or _clear(scores, other, row) else ", which is within the noise"


def _ahead(scores: Scores, row: str, other: str) -> bool:
    losses = scores.metric.loss(scores.overall)
    return losses[other] - losses[row] > NEGLIGIBLE * abs(losses[other])


def _clear(scores: Scores, row: str, other: str) -> bool:
    """Whether the interval for the lead of `row` lies above zero."""
    return scores.against(row)["low"][other] > 0


def _beats(scores: Scores, row: str, other: str) -> bool:
    return _ahead(scores, row, other) and _clear(scores, row, other)
