"""What each column is, what marks a hole, scaling, and turning a fill back into a value."""
