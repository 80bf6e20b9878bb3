"""The Python API: the same jobs as the commands, on tables in memory."""
