"""Temporal prompts for classification and regression, on the methods of `darts_tdg.prompting`."""
