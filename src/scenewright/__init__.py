"""Generate an image from a prompt and an optional sketch of its layout.

model = scenewright.load()
model.generate("a dog at sunset", scene=scenewright.Scene.open("sketch.png"), seed=1).save("dog.png")
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scenewright.errors import ScenewrightError, ScenewrightWarning

if TYPE_CHECKING:
    from scenewright.models.loading import load
    from scenewright.models.output import Picture
    from scenewright.scene.scene import Scene

__all__ = ["Picture", "Scene", "ScenewrightError", "ScenewrightWarning", "load"]

# Imported on first use, so that commands which need no model do not wait for torch.
_LAZY_MODULES = {"Picture": "models.output", "Scene": "scene.scene", "load": "models.loading"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_LAZY_MODULES[name]}"), name)
