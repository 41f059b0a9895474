"""The torch modules. They do no IO.

Shapes: B batch, C channels, H x W pixels, h x w tokens, T positions, D width, V codes.
"""
