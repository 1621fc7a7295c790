"""A comparison in a few sentences, of which the first names the best choice."""

from dataclasses import dataclass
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
_ELABORATE = {
    "updated": "prompts, updated each period",
    "left_alone": "prompts, never updated",
    "fine_tuned": "fine-tuning each period",
    "retrained": "retraining each period",
}


@dataclass(frozen=True)
class Verdict:
    """The row that is the `best` choice, the `headline` that says so, and the `finding` behind it."""

    best: str
    headline: str
    finding: str

    @classmethod
    def of(cls, scores: Scores) -> Self:
        """The best choice has the best score, or is simpler than the row that has and is all but level with it.

        Any row can beat the constant by luck on noise, so the constant is the best choice unless it is clearly beaten.
        """
        losses = scores.metric.loss(scores.overall).dropna()
        own = [row for row in losses.index if row not in (*_SIMPLE, *_ELABORATE, *PROMPTED)]
        losses = losses[[row for row in (*_SIMPLE, *own, *_ELABORATE) if row in losses]]
        if "left_alone" in losses and not _beats(scores, "left_alone", "updated"):
            losses = losses.drop("left_alone")
        leader = str(losses.idxmin())
        best = next(row for row in losses.index if not (_ahead(scores, leader, row) or _clear(scores, leader, row)))
        if unbeaten := "constant" in losses and not (scores.resamples.empty or _clear(scores, leader, "constant")):
            best = "constant"
        others = losses.drop(list(PROMPTED), errors="ignore") if best in PROMPTED else losses[["updated"]]
        rival = str(others.idxmin()) if len(others) else None
        figure = f"gives {_compared(scores, best, rival)}" if rival else "has no rival with a score"
        if scores.resamples.empty:
            finding = f"A test needs about nine horizons. In the lead so far: {_named(best)}. That {figure}."
            return cls(best, "There are too few origins to tell which is best", finding)
        next_best = ", the next best" * (best in PROMPTED and rival is not None)
        finding = f"That {figure}{next_best}{_noise(scores, best, rival) if rival else ''}."
        finding += " No method clearly beats it." * unbeaten
        return cls(best, f"Best choice: {_named(best)}", " ".join([finding, *_on_prompts(scores)]))

    def __str__(self) -> str:
        return f"{self.headline}. {self.finding}"


def _on_prompts(scores: Scores) -> list[str]:
    """Whether the prompts help their base, and how updates compare with retraining."""
    rows = scores.overall.dropna().index
    if "without_prompts" not in rows:
        return []
    figure = f"updated each period, they give {_compared(scores, 'updated', 'without_prompts')}"
    if not _beats(scores, "updated", "without_prompts"):
        clearly = "clearly " if _ahead(scores, "updated", "without_prompts") else ""
        parts = [f"Prompts do not {clearly}help here: {figure}{_noise(scores, 'updated', 'without_prompts')}"]
    elif "constant" in rows and not _clear(scores, "updated", "constant"):
        parts = [f"The model does not clearly beat a constant forecast, even with prompts: {figure}"]
    else:
        parts = [f"Prompts help here: {figure}"]
        if "generic_only" in rows and not _beats(scores, "updated", "generic_only"):
            parts.append("the generic prompt alone does about as well")
    sentences = ["; ".join(parts) + "."]
    if "retrained" in rows:
        retraining = _compared(scores, "updated", "retrained") + _noise(scores, "updated", "retrained")
        sentences.append(f"Updates give {retraining}.")
    return sentences


def _named(row: str) -> str:
    return (_SIMPLE | _ELABORATE).get(row, row)


def _compared(scores: Scores, row: str, other: str) -> str:
    label, own, theirs = scores.metric.label, scores.overall[row], scores.overall[other]
    if scores.metric.best != LOWEST or min(own, theirs) <= 0:
        return f"{label} {own:.4g}, against {theirs:.4g} for {_named(other)}"
    return f"{label} {abs(own / theirs - 1):.1%} {'lower' if own <= theirs else 'higher'} than {_named(other)}"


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
