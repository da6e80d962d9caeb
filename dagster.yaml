# `make run` and `make ui` copy this into their DAGSTER_HOME.
telemetry:
  enabled: false

nux:
  enabled: false

# Runs of one store take turns to write, so more at once would only wait.
concurrency:
  runs:
    max_concurrent_runs: 4
