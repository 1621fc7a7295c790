"""From each earlier version of the estimators' saved format to the next."""

from typing import Any

import numpy as np


def _count_the_domain_column(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 2 has the domain column in `n_features_in_` and `feature_names_in_`.

    Version 1 did not record its place, so it goes last. The encoder of `DDAClassifierModel` gained a `tz` too, for
    which its class has the default.
    """
    if (column := saved["domain_column"]) is None or "_fitted" not in saved:
        return saved
    saved = saved | {"n_features_in_": len(saved["_fitted"]["columns"]["names"]) + 1}
    names = saved.pop("feature_names_in_", None)
    if names is not None and isinstance(column, str):  # of one that was given by position, the name is lost
        saved["feature_names_in_"] = names if column in names else np.append(names, column)
    return saved


MIGRATIONS = (_count_the_domain_column,)
