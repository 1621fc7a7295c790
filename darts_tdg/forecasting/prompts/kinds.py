"""The kinds of prompt, and their weights before there is any evidence."""

from darts_tdg.forecasting.prompts.layout import Layout
from darts_tdg.prompting.mix import Mix

KINDS = GENERIC, SEASONAL, RECENT, SERIES, CALENDAR, TREES, CODES, LEVEL, LOCAL, CONTEXT = (
    "generic head",
    "seasonal head",
    "recent head",
    "series heads",
    "calendar",
    "trees",
    "codes",
    "new level",
    "local forecast",
    "context",
)
TEMPORAL = (SEASONAL, RECENT, CALENDAR, CONTEXT)
# The first weights of the corrections, in the order of `MixedPrompts.corrections`. The last two move the forecast to
# the usual cycle and to the series' mean.
HEAD_PRIORS = [
    (GENERIC, 0.8),
    (SEASONAL, 0.4),
    (RECENT, 0.1),
    (GENERIC, 0.1),
    (SERIES, 0.3),
    (GENERIC, 0),
    (GENERIC, 0),
]
CALENDAR_PRIORS = [(CALENDAR, 0.8), (CALENDAR, 0.5)]
TREES_PRIOR = 0.65
SHARE_BESIDE_CODES = 0.5  # of those weights
FOUNDATION_PRIOR = 0.4  # of the local forecast, and of the prompted one
FOUNDATION_FIRMNESS = 30


def first_mixes(layout: Layout | None, trees: bool, prompted: str | None, level: float) -> tuple[Mix, Mix | None]:
    """The mix and, beside a foundation model, the local one.

    Parameters
    ----------
    layout, trees
        What there is to weigh. Trees take some of the generic head's weight.
    prompted
        `CODES` or `CONTEXT`, if the base forecasts a second time with those.
    level
        The first weight of the new level, beside a base that the prompts correct.
    """
    if layout is None:
        return Mix.of([(CODES, 1)]), None
    priors = [(kind, prior * (0.75 if trees and kind == GENERIC else 1)) for kind, prior in HEAD_PRIORS]
    priors += [*CALENDAR_PRIORS * bool(layout.slots), (LEVEL, level if layout.corrects_base else 1)]
    priors += [(TREES, TREES_PRIOR)] * trees
    if not layout.corrects_base:
        proposals = [(kind, FOUNDATION_PRIOR) for kind in (LOCAL, prompted) if kind]
        return Mix.of(proposals, FOUNDATION_FIRMNESS), Mix.of(priors)
    if prompted:
        priors = [(kind, prior * (1 if kind == LEVEL else SHARE_BESIDE_CODES)) for kind, prior in priors] + [(CODES, 1)]
    return Mix.of(priors), None
