"""Predict a label from rows with holes."""
