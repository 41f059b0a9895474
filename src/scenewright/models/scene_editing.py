"""Applies edit commands to an image's scene, so that a kind such as "rabbit" works wherever a class does."""

from dataclasses import replace

from scenewright.models.base import ScenePipeline
from scenewright.scene.attributes import InstanceAttributes
from scenewright.scene.edit_commands import SceneEditCommands
from scenewright.scene.scene import Scene


def apply_edit_commands(
    model: ScenePipeline, commands: SceneEditCommands, scene: Scene, sampled: InstanceAttributes, keeps_prompt: bool
) -> Scene:
    """`sampled` are the attributes that the instances of `scene` were generated with.

    With `keeps_prompt`, a new instance gets the kind of its class. Otherwise the old prompt "a rabbit" would turn a new
    cat into a rabbit, since a cat is one of the classes that represent a rabbit.
    """
    kinds = model.kinds
    if not kinds:
        return commands.apply(scene)
    [name] = {name for _, attributes in kinds.values() for name in attributes}
    # Targets are selected by their sampled kind, which afterwards must not stay fixed in the scene.
    inferred = {key: row[name] for key, row in sampled.items() if name in row and name not in scene.looks.get(key, {})}
    selectable = {key: {name: kind, **scene.looks.get(key, {})} for key, kind in inferred.items()}
    edited = replace(commands, names=kinds).apply(replace(scene, looks={**scene.looks, **selectable}))

    looks, values, last_id = {}, model.get_info()["traits"][name], scene.layers.instances.max()
    for instance_id, label, *_ in edited.layers.list_instances():
        attributes, class_name = dict(edited.looks.get(instance_id, {})), edited.classes[label].name
        if instance_id <= last_id and instance_id in inferred and attributes.get(name) == inferred[instance_id]:
            del attributes[name]
        elif instance_id > last_id and keeps_prompt and class_name in values:
            attributes = {name: class_name, **attributes}
        looks[instance_id] = attributes
    return replace(edited, looks=looks)
