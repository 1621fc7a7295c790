"""scikit-learn estimators for tables whose rows come from a sequence of domains."""
