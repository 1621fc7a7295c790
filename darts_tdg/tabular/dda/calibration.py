"""Least-squares scores are no logits: they never favour a rare class, or one that lies between two others."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from darts_tdg.prompting.data import Samples
from darts_tdg.tabular.dda.adaptation import logits
from darts_tdg.tabular.dda.heads import embed_all
from darts_tdg.tabular.rows import labels_of

ROWS = 8192
UNSEEN_LOGIT = -30.0


@dataclass(frozen=True)
class Calibration:
    """A logistic regression from the scores to the classes, which all domains share."""

    weights: np.ndarray
    bias: np.ndarray

    @classmethod
    def fit(cls, heads: list[np.ndarray], domains: list[Samples]) -> Self:
        """From each head's scores on its domain."""
        chosen = [own.thinned(max(ROWS // len(domains), 32)) for own in domains]
        scores = np.concatenate([logits(embed_all(None, own), head) for own, head in zip(chosen, heads, strict=True)])
        y, count = np.concatenate([labels_of(own) for own in chosen]), scores.shape[1]
        if len(np.unique(y)) == 1:
            return cls(np.eye(count), np.zeros(count))
        centre, scale = scores.mean(axis=0), scores.std(axis=0) + 1e-9
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression().fit((scores - centre) / scale, y)
        weights, bias = np.zeros((count, count)), np.full(count, UNSEEN_LOGIT)
        bias[model.classes_] = 0
        fitted = model.classes_[-len(model.coef_) :]  # of two classes, the second alone has coefficients
        weights[:, fitted] = (model.coef_ / scale).T
        bias[fitted] = model.intercept_ - centre @ weights[:, fitted]
        return cls(weights, bias)

    def __call__(self, heads: np.ndarray) -> np.ndarray:
        heads = heads @ self.weights
        heads[..., -1, :] += self.bias
        return heads
