"""Text encoders, behind the interface in `base.py`."""
