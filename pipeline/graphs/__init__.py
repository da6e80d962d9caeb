"""Two graphs, compared. It needs neither DuckDB nor pyarrow, so a worker process starts at once."""
