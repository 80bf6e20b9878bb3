"""Statistical parts that several models are built from."""
