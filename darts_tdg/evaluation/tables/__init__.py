"""`compare_tables`: the walk-forward comparison for the scikit-learn estimators."""
