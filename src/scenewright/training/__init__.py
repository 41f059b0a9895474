"""The training loop, its losses and its stages."""
