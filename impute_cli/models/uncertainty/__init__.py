"""How sure a fill is: its interval, and draws in its place."""
