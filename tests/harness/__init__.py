"""Run a hub and its hospitals as local processes, for the tests and the benchmarks."""
