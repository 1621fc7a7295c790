"""Walk-forward comparison of a model with its cheap and costly alternatives."""
