"""Keys and time: which rows are neighbours, and carrying them to where their fills are settled."""
