"""Scorers that predict each row in its own domain."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, get_tags
from sklearn.utils.metadata_routing import MetadataRequest


class DomainScorer:
    """A scikit-learn scorer that passes `domains` to the estimator, which scikit-learn's own scorers never do.

    Searches and cross-validation hand it the domains of the test rows if metadata routing is enabled.

    Parameters
    ----------
    scoring
        The name of a scorer, such as "roc_auc", or the result of `make_scorer`.

    Examples
    --------
    >>> from darts_tdg import LinearDDAClassifier
    >>> from darts_tdg.data.drifting_tables import rotated_gaussian
    >>> X, y, domains = rotated_gaussian()
    >>> DomainScorer("f1")(LinearDDAClassifier().fit(X, y, domains), X, y, domains=domains) > 0.9
    True
    """

    def __init__(self, scoring: str | Callable[..., float]) -> None:
        self.scorer = get_scorer(scoring)

    def __call__(self, estimator: Any, X: Any, y: Any, domains: Any = None) -> float:
        """Return the score of a fitted estimator or pipeline.

        Parameters
        ----------
        estimator, X, y
            As for any scorer.
        domains
            The domain of each row.
        """
        if domains is None:
            raise ValueError(
                "`DomainScorer` received no `domains`. Pass them to the search, after "
                "`sklearn.set_config(enable_metadata_routing=True)`. With a `domain_column`, use a plain scorer."
            )
        return self.scorer(_InDomains(estimator, domains), X, y)

    def get_metadata_routing(self) -> MetadataRequest:
        """Ask scikit-learn's routing for `domains`."""
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="domains", alias=True)
        return request


class _InDomains:
    """A fitted estimator with the domains of the rows that it will predict."""

    def __init__(self, estimator: Any, domains: Any) -> None:
        self.estimator, self.domains = estimator, domains

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.estimator)

    @property
    def classes_(self) -> np.ndarray:
        """The estimator's classes."""
        return self.estimator.classes_

    def predict(self, X: Any) -> np.ndarray:
        """Predict each row in its domain."""
        return self.estimator.predict(X, domains=self.domains)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Predict the probabilities of each row in its domain."""
        return self.estimator.predict_proba(X, domains=self.domains)
