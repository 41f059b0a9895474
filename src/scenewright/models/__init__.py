"""Trained models: their directories, pipelines and outputs."""
