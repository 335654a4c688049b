"""Files that hold many images: tar and zip archives, and Parquet."""
