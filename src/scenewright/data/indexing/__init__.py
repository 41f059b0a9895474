"""Validates a dataset once, in any number of processes, and keeps the result in the cache directory."""
