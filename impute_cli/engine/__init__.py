"""Sample, train, fill and summarize: the one path that every command takes."""
