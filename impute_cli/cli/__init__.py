"""The command line. Only this part prints, and it imports nothing heavy until a command runs."""
