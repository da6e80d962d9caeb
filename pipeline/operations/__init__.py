"""What a command or a job does with a store, put together from the sources, the loader and the store."""
