"""What the other cells settle. A file a rule."""
