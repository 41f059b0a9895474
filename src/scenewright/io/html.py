"""Render self-contained HTML pages. Every value is escaped."""

import base64
import io

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image


def encode_data_url(image: Image.Image) -> str:
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=3)
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def render_template(template: str, **values: object) -> str:
    """Render `template`, a path relative to the package."""
    environment = Environment(loader=PackageLoader("scenewright", "."), autoescape=True, undefined=StrictUndefined)
    environment.filters["data_url"] = encode_data_url
    return environment.get_template(template).render(values)
