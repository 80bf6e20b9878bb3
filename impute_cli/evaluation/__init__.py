"""Hide known cells, fill them, and score the fills."""
