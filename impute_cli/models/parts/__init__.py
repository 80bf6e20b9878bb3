"""Pieces that several models are built from."""
