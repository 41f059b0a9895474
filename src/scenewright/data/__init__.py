"""Dataset readers and synthetic datasets."""
