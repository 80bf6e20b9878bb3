"""fit, impute, predict, evaluate and inspect as plain functions."""
