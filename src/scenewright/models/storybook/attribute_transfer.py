"""Keeps the attributes of the instances that an edit does not change."""

from collections.abc import Callable, Mapping

import numpy as np

from scenewright.scene.attributes import Attributes, CanvasScene, InstanceAttributes
from scenewright.scene.instance_geometry import InstanceGeometry, measure_instances
from scenewright.scene.layers import Array

AttributeSampler = Callable[[CanvasScene, InstanceAttributes], CanvasScene]


def match_instances(before: Mapping[int, InstanceGeometry], after: Mapping[int, InstanceGeometry]) -> dict[int, int]:
    """Map each instance ID of `after` to its most likely counterpart in `before`, if any.

    An image editor discards instance IDs, so instances of one class are matched greedily by distance.
    """
    pairs = [(old_id, new_id) for old_id in before for new_id in after if before[old_id].label == after[new_id].label]
    matches: dict[int, int] = {}
    for old_id, new_id in sorted(pairs, key=lambda pair: _compute_distance(before[pair[0]], after[pair[1]])):
        if new_id not in matches and old_id not in matches.values():
            matches[new_id] = old_id
    return matches


def transfer_attributes(
    old: CanvasScene, new: CanvasScene, mask: Array, sample_attributes: AttributeSampler, keep_all: bool
) -> tuple[CanvasScene, CanvasScene]:
    """Copy attributes from the matched instances of `old` to `new`, sample the missing ones, and return both scenes.

    Unless `keep_all`, only attributes that suit the prompt are copied. Instances mostly under `mask` are not matched.
    """
    before, after = measure_instances(old.layers, {}), measure_instances(new.layers, {})
    matches = match_instances(before, after)
    for instance in new.layers.list_instances():
        if mask[instance.region][instance.mask].mean() > 0.5:
            matches.pop(instance.instance_id, None)
    inherited = {new_id: old.attributes.get(old_id, {}) for new_id, old_id in matches.items()}
    unchanged = {key for key, values in inherited.items() if new.attributes.get(key, {}).items() <= values.items()}
    if keep_all and all(key in unchanged and inherited[key] and after[key] == before[matches[key]] for key in after):
        return old, new._replace(attributes=inherited)  # the common case: only stuff was edited

    fixed = {key: {**values, **new.attributes.get(key, {})} for key, values in inherited.items() if keep_all}
    # The first attribute is the instance's kind. If that changes, the others may no longer apply.
    fixed = {key: values for key, values in fixed.items() if [*values.items()][:1] == [*inherited[key].items()][:1]}
    preferred = _find_replaced_facings(old, new) | inherited
    sampled = sample_attributes(new._replace(attributes={**new.attributes, **fixed}), preferred)
    # Completing partial attributes must not count as a change, so `old` gets the same completion.
    completed = {matches[key]: values for key, values in sampled.attributes.items() if key in unchanged}
    return old._replace(attributes={**old.attributes, **completed}), sampled


def _find_replaced_facings(old: CanvasScene, new: CanvasScene) -> dict[int, Attributes]:
    """Return, for each instance of `new` that mostly covers one of `old`, the direction that the latter faced."""
    facings: dict[int, Attributes] = {}
    for instance_id, _, region, mask in new.layers.list_instances():
        old_id = int(np.bincount(old.layers.instances[region][mask]).argmax())
        if facing := old.attributes.get(old_id, {}).get("facing"):
            facings[instance_id] = {"facing": facing}
    return facings


def _compute_distance(a: InstanceGeometry, b: InstanceGeometry) -> float:
    return abs(a.center_x - b.center_x) + abs(a.bottom - b.bottom) + abs(a.extent - b.extent)
