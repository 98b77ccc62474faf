"""The code of utils/bench. docs/benchmark.md gives its method."""
