"""Annotation format readers. Each adds annotations or captions to a `DatasetIndex`."""
