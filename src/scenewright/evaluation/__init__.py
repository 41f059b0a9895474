"""Evaluates a model with the paper's metrics (section 4), and with a segmentation probe."""
