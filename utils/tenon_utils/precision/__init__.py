"""The benchmark of lower precision."""
