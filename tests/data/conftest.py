import json

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write_files(tmp_path):
    """Write files into `tmp_path`. None is a 40 x 20 photo, an array a mask, and a dict or a list JSON."""

    def write(files):
        for name, content in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            content = Image.new("RGB", (40, 20), "teal") if content is None else content
            content = Image.fromarray(content.astype(np.uint8)) if isinstance(content, np.ndarray) else content
            content = json.dumps(content) if isinstance(content, dict | list) else content
            if isinstance(content, Image.Image):
                content.save(path)
            else:
                path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


@pytest.fixture
def class_ids():
    """Class 0, with a 10 x 10 square of class 1 whose corner is at (20, 5)."""
    values = np.zeros((20, 40), int)
    values[5:15, 20:30] = 1
    return values
