"""The code behind utils/bench-scale."""
