"""The four synthetic sets of *Prompting-based Temporal Domain Generalization*, section 4.3."""

import numpy as np
from darts import TimeSeries

DOMAIN_LENGTH = 2600


def mackey_glass(drift: str = "delay", domains: int = 10) -> TimeSeries:
    """Equation 2, started anew in each domain of `DOMAIN_LENGTH` steps.

    With `drift="delay"`, domain i has the delay 8 + 2i. With `drift="cosine"`, the delay stays 18 and the
    cosine of equation 4 is added.

    >>> mackey_glass(domains=2).values()[[0, 9, DOMAIN_LENGTH + 9], 0].round(3).tolist()
    [0.1, 0.11, 0.1]
    """
    if drift not in ("delay", "cosine"):
        raise ValueError(f"`drift` must be 'delay' or 'cosine', received {drift!r}.")
    if drift == "delay":
        return _joined([_mackey_glass(8 + 2 * domain) for domain in range(domains)])
    return _joined([_mackey_glass(18) + _variable_cosine(domain) for domain in range(domains)])


def sum_of_cosines(variable_cosine: bool = False, domains: int = 10) -> TimeSeries:
    """Equation 3, whose first cosine has the phase i and the frequency (i + 1) pi / 100 in domain i.

    With `variable_cosine`, the cosine of equation 4 is added.

    >>> sum_of_cosines(domains=2).values()[[0, DOMAIN_LENGTH], 0].round(3).tolist()
    [0.161, -0.299]
    """
    steps = np.arange(DOMAIN_LENGTH)
    fixed = np.cos(10 + np.pi * steps / 13)
    return _joined(
        [
            np.cos(domain + np.pi * (domain + 1) * steps / 100) + fixed + variable_cosine * _variable_cosine(domain)
            for domain in range(domains)
        ]
    )


def _mackey_glass(delay: int) -> np.ndarray:
    x = np.full(DOMAIN_LENGTH, 0.1)
    for t in range(delay, DOMAIN_LENGTH - 1):
        x[t + 1] = x[t] + 0.2 * x[t - delay] / (1 + x[t - delay] ** 15) - 0.1 * x[t]
    return x


def _variable_cosine(domain: int) -> np.ndarray:
    return 0.5 * np.cos(100 * domain + np.pi * (domain + 1) * np.arange(DOMAIN_LENGTH) / 300)


def _joined(domains: list[np.ndarray]) -> TimeSeries:
    return TimeSeries.from_values(np.concatenate(domains), columns=["x"])
