from functools import cache, partial

import numpy as np

from darts_tdg import DDAClassifier, LinearDDAClassifier, TemporalPromptClassifier, TemporalPromptRegressor

_SMALL = {"width": 16, "max_steps": 3, "random_state": 0}
QUICK = {
    "dda": partial(DDAClassifier, **_SMALL),
    "linear": LinearDDAClassifier,
    "prompts": partial(TemporalPromptClassifier, backbone="mlp", **_SMALL, prompt_steps=5),
    "trees": partial(TemporalPromptClassifier, random_state=0),
    "paper": partial(TemporalPromptClassifier, "paper", backbone="transformer", **_SMALL, prompt_steps=5),
    "regressor": partial(TemporalPromptRegressor, backbone="mlp", **_SMALL, prompt_steps=5),
}
CLASSIFIERS = [name for name in QUICK if name != "regressor"]


def quick(name, **parameters):
    """Barely trained. A network or DDA serves alone, unless `fallback` asks for the mix."""
    return QUICK[name](**{"fallback": False} | parameters)


def outputs(model, X, **options):
    return getattr(model, "predict_proba", model.predict)(X, **options)


@cache
def steady(domains=6, size=200, seed=0):
    """Noisy labels whose rule never changes."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((domains * size, 3))
    y = (X[:, 0] - X[:, 1] + rng.standard_normal(len(X)) > 0).astype(int)
    return X, y, np.repeat(np.arange(domains), size)
