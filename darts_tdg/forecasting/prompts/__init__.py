"""The prompts that work on any base, through its forecasts alone."""
