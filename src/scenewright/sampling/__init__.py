"""Samples tokens from a transformer."""

import os

# ONNX Runtime's published builds send telemetry to Microsoft, unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
