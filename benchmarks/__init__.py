"""Measurements of the whole product. `make bench` runs `benchmarks.run`."""
