"""The command line: a thin layer over the library. Each command imports only what it needs."""
