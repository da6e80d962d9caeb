"""Raw pages, Parquet, manifests and history, in a folder or on S3."""
