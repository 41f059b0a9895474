"""What the page needs to know about a model: its palette, its vocabulary and its example."""

from collections import defaultdict
from typing import Any, NamedTuple

from scenewright.models.base import ScenePipeline
from scenewright.scene.classes import SceneClass
from scenewright.scene.scene import Scene
from scenewright.studio import schemas
from scenewright.studio.canvas import Canvas


class Example(NamedTuple):
    prompt: str
    regions: dict[str, list[Any]]  # class name -> box or polygon, from back to front


# A model gets the first example whose classes it knows.
EXAMPLES = (
    Example(
        "a girl in a yellow dress, her dog and a kite on the beach",
        {
            "sky": [0, 0, 1, 1],
            "sea": [0, 0.46, 1, 0.14],
            "sand": [0, 0.6, 1, 0.4],
            "kite": [0.5, 0.125, 0.3125, 0.3125],
            "person": [0.16, 0.5, 0.25, 0.4375],
            "dog": [0.5625, 0.625, 0.3125, 0.3125],
        },
    ),
    Example(
        "a mountain lake at sunset",
        {
            "sky": [0, 0, 1, 1],
            "mountain": [[0, 0.44], [0.12, 0.36], [0.3, 0.22], [0.42, 0.35], [0.56, 0.45], [0.68, 0.37], [0.79, 0.3],
                         [0.9, 0.38], [1, 0.42], [1, 0.64], [0, 0.64]],
            "river": [0, 0.62, 1, 0.38],
        },
    ),
)  # fmt: skip


def list_known_classes(model: ScenePipeline) -> dict[int, SceneClass]:
    """Return the classes that `model` was trained on, by label."""
    return {label: model.classes[label] for label in sorted(model.config.known_labels or range(len(model.classes)))}


def describe_model(model: ScenePipeline) -> schemas.ModelFacts:
    info = model.get_info()
    classes = [
        schemas.KnownClass(label=label, name=entry.name, colour=entry.colour, thing=entry.thing)
        for label, entry in list_known_classes(model).items()
    ]
    aliases = defaultdict[str, list[str]](list)
    for alias, (_, attributes) in model.classes.kind_aliases.items():
        aliases[next(iter(attributes.values()))].append(alias)
    kinds = [
        schemas.KnownKind(name=name, label=model.classes.get_label(class_name), look=attributes, aliases=aliases[name])
        for name, (class_name, attributes) in model.kinds.items()
    ]
    prompt, regions = next((item for item in EXAMPLES if set(item.regions) <= set(info["classes"])), Example("", {}))
    if info["words"] != "any" and not set(prompt.replace(",", "").split()) <= set(info["words"]):
        prompt = ""
    spec = {"size": info["sizes"][0], "regions": [{name: shape} for name, shape in regions.items()]}
    canvas = Canvas.from_scene(Scene.from_spec(spec, model.classes))
    for stamp in canvas.stamps:
        stamp.shape = None
    return schemas.ModelFacts(
        name=model.name, classes=classes, kinds=kinds, info=info, example_text=prompt, example=canvas
    )
