"""`darts-tdg status`."""

import json
from argparse import Namespace

from darts_tdg.forecasting.forecaster import TemporalPromptForecaster
from darts_tdg.forecasting.health import CARRY_ON

NEEDS_ATTENTION = 3


def run(options: Namespace) -> int:
    """Print how a model has done since its fit. Returns the exit code."""
    health = TemporalPromptForecaster.load(options.model).health()
    print(json.dumps(health.to_dict(), indent=1) if options.json else health)
    if options.report:
        health.to_html(options.report, options.model.name)
    return 0 if health.advice == CARRY_ON else NEEDS_ATTENTION
