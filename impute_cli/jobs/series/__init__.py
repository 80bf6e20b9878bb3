"""Tables whose rows are readings in time."""
