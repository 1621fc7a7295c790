"""The models that make the forecasts: one interface, the torch models behind it, and their architectures."""
