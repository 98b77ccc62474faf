"""utils/bench-generation: language models against their own runtimes."""
