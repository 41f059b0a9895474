"""Conditioning on boxes, which turns a rough blob into a complete drawing of a closed cast."""
