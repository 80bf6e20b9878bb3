"""What values a column can hold, and in what space to learn it. A file a kind."""
