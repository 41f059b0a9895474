"""The models that a studio serves, each loaded on first use."""

import threading
from collections.abc import Callable, Mapping, Sequence

from scenewright.errors import ScenewrightError
from scenewright.models.base import ScenePipeline
from scenewright.models.model_directory import DEFAULT_MODEL, has_scenes, list_bundled_models

ModelLoaders = Mapping[str, Callable[[], ScenePipeline]]  # by model name


def list_default_models() -> list[str]:
    """Return the bundled models that have scenes and need no download, `DEFAULT_MODEL` first."""
    names = [
        name for name, path in list_bundled_models().items() if has_scenes(path) and any(path.glob("*.safetensors"))
    ]
    return sorted(names, key=lambda name: name != DEFAULT_MODEL)


class ModelPool:
    """`names` lists `models`, then `loaders`. The first is the default."""

    def __init__(self, models: Sequence[ScenePipeline], loaders: ModelLoaders) -> None:
        self.names = [*(model.name for model in models), *loaders]
        if len(set(self.names)) < len(self.names):
            raise ScenewrightError(f"two models have the same name, got {self.names}; rename one directory")
        self._models, self._loaders, self._lock = {model.name: model for model in models}, loaders, threading.Lock()

    def get_model(self, name: str | None) -> ScenePipeline:
        name = self.names[0] if name is None else name
        if name not in self.names:
            raise ScenewrightError(f"model must be one of {', '.join(self.names)}, got {name!r}")
        with self._lock:
            if name not in self._models:
                self._models[name] = self._loaders[name]()
            return self._models[name]
