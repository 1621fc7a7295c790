"""The data of a forecaster: named series, their checks, their scaling and their windows."""
