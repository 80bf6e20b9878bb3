"""Share work out among processes or machines."""
