"""From minute bars to forecasts of returns."""

from darts_tdg.crypto.market import Market

__all__ = ["Market"]
