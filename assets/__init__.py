"""Dagster assets, checks, jobs, schedules and sensors. They only wire `pipeline` together."""
