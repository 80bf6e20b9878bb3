"""What each column is, what marks a hole, and the codec between cells and numbers."""
