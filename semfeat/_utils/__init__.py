"""Atomic writes, compilation, thread limits, the parallel map, the cache and progress bars."""
