"""Classification tables whose boundary turns from one domain to the next. Each comes as X, y and the domains."""

import numpy as np
from sklearn.datasets import make_moons

Table = tuple[np.ndarray, np.ndarray, np.ndarray]


def rotated_gaussian(domains: int = 30, size: int = 200, degrees: float = 12, seed: int = 0) -> Table:
    """DDA's example: standard normal points in the plane, split by a line that turns counterclockwise.

    Parameters
    ----------
    domains, size
        The number of domains, and of rows in each.
    degrees, seed
        The rotation from one domain to the next, and the seed of the points.

    Examples
    --------
    >>> X, y, domains = rotated_gaussian()
    >>> X.shape, bool((y == (X[:, 0] > 0))[domains == 0].all())
    ((6000, 2), True)
    """
    X = np.random.default_rng(seed).standard_normal((domains, size, 2))
    y = (X @ _rotations(domains, degrees).mT)[..., 0] > 0
    return X.reshape(-1, 2), y.ravel().astype(int), np.repeat(np.arange(domains), size)


def rotated_moons(domains: int = 10, size: int = 200, degrees: float = 18, seed: int = 2701) -> Table:
    """The 2-Moons benchmark: the same points in every domain, turned counterclockwise.

    Parameters
    ----------
    domains, size
        The number of domains, and of rows in each.
    degrees, seed
        The rotation from one domain to the next, and the seed of the points.

    Examples
    --------
    >>> X, y, domains = rotated_moons()
    >>> bool(np.allclose(X[domains == 5, 1], X[domains == 0, 0]))
    True
    """
    X, y = make_moons(size, noise=0.1, random_state=seed)
    return (X @ _rotations(domains, degrees)).reshape(-1, 2), np.tile(y, domains), np.repeat(np.arange(domains), size)


def _rotations(domains: int, degrees: float) -> np.ndarray:
    """For each domain, the matrix that turns row vectors."""
    angles = np.radians(degrees) * np.arange(domains)
    return np.stack([np.cos(angles), np.sin(angles), -np.sin(angles), np.cos(angles)], axis=1).reshape(-1, 2, 2)
