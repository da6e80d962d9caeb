"""optrace beside the alternatives, on the same input in one run. Start it with `make bench`."""
