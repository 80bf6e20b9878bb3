"""The models. Arrays in, arrays out: no paths and no text."""
