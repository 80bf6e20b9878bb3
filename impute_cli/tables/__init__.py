"""CSV and Parquet as batches of cells, and writing fills back into them."""
