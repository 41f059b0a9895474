"""Annotations stored as images: scene files, and class, instance or human-part masks."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

from scenewright.data.formats import annotations
from scenewright.data.formats.index import DatasetIndex
from scenewright.scene.classes import HUMAN_PARTS
from scenewright.scene.human_parsing import find_human_part
from scenewright.scene.io.categories import DatasetCategory

PERSON = DatasetCategory(id=1, name="person", thing=True)
LIP_CATEGORIES = tuple(DatasetCategory(id=part_id, name=name) for part_id, name in enumerate(HUMAN_PARTS))
MASK_ROLES = ("scene", "mask", "instances", "parts")

AnnotationConstructor = Callable[[annotations.File], annotations.Annotation]


def _is_human_parsing_list(categories: Sequence[DatasetCategory]) -> bool:
    """Whether a class list is that of a human parsing set, such as LIP, CIHP or ATR."""
    parts = [find_human_part(entry.name) for entry in categories if not entry.is_void]
    return None not in parts and HUMAN_PARTS.index("face") in parts and len(parts) > len(HUMAN_PARTS) / 2


class MaskAnnotationFactory:
    """Creates the annotation for a mask file, and registers its categories."""

    def __init__(self, index: DatasetIndex) -> None:
        self._index, self._lip_index = index, index.add_category_list(LIP_CATEGORIES)
        self._register_once = cache(self._register_list)

    def _register_list(self, list_index: int) -> bool:
        is_parts_list = _is_human_parsing_list(categories := self._index.category_lists[list_index])
        self._index.register_categories([PERSON] if is_parts_list else categories)
        return is_parts_list

    def __call__(self, role: str, file: Path) -> annotations.Annotation:
        return self.get_constructor(role, file)(file)

    def get_constructor(self, role: str, location: Path) -> AnnotationConstructor:
        """The search for a class list starts beside `location`."""
        if role in ("scene", "instances"):
            return annotations.SceneFileAnnotation if role == "scene" else annotations.InstanceMaskAnnotation
        list_index = self._lip_index if role == "parts" else self._index.find_category_list(location)
        if self._register_once(list_index):
            return partial(annotations.HumanPartsAnnotation, list_index=list_index)
        return partial(annotations.SemanticMaskAnnotation, list_index=list_index)


def read_masks(index: DatasetIndex) -> None:
    create_annotation = MaskAnnotationFactory(index)
    paired = {(pair.image, pair.role) for pair in index.pairs}
    for role in MASK_ROLES:
        for pair in (pair for pair in index.pairs if pair.role == role and pair.image in index.records):
            overdrawn = annotations.OverdrawnInstanceMaskAnnotation(pair.mask)
            annotation = overdrawn if role == "instances" else create_annotation(role, pair.mask)
            index.records[pair.image].annotations[pair.mask] = [annotation]
        for file in index.files[role]:
            annotation = create_annotation(role, file)
            with index.collect_errors(file):
                if ((record := index.find_image_record(file)).image, role) not in paired:
                    record.annotations[file].append(annotation)
    for record in index.records.values() if index.mask_directory else ():
        if all(annotation.priority == annotations.INSTANCE_PRIORITY for annotation in record.list_annotations()):
            record.annotations.clear()  # its class mask is not in the directory, so its instances have no class
