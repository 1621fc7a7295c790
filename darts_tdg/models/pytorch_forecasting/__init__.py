"""The networks of pytorch-forecasting as Darts models. That library is imported on first use."""
