"""Make-A-Scene (Gafni et al., 2022). Start with `pipeline.py`."""
