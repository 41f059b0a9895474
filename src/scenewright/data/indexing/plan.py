"""Lists a dataset, builds its class list, and divides its validation into jobs."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scenewright.data.formats.annotations import SceneFileAnnotation
from scenewright.data.formats.archives import Archive
from scenewright.data.formats.class_lists import build_class_list
from scenewright.data.formats.index import DatasetIndex, ImageRecord
from scenewright.data.formats.masks import AnnotationConstructor, MaskAnnotationFactory
from scenewright.data.formats.parquet import read_image_columns
from scenewright.data.formats.readers import index_directory, list_ignored_files
from scenewright.data.formats.side_by_side import split_record
from scenewright.data.formats.webdataset import preview_shard_roles
from scenewright.data.indexing.source import DatasetSource
from scenewright.data.sample_builder import SampleBuilder
from scenewright.errors import ScenewrightError
from scenewright.scene.classes import load_coco_classes

JOB_SIZE = 512  # image files

Job = Sequence[ImageRecord] | Archive


@dataclass(frozen=True)
class IndexPlan:
    """What every job needs, and what is known before any image is decoded."""

    builder: SampleBuilder
    constructors: dict[str, AnnotationConstructor]  # of the masks in archives, by role
    list_indices: dict[Path, int]  # of each class file in the builder's category lists
    has_labels: bool
    job_count: int
    streamed_archives: list[Archive]
    problems: list[str]
    notes: list[str]  # problems that do not imply that labels were lost


def build_plan(source: DatasetSource, extra_roles: Sequence[str]) -> tuple[IndexPlan, list[Job], list[str]]:
    """Return the plan, its jobs, and the ignored files.

    The class list depends on the kinds of masks in the archives: those of the first samples, and `extra_roles`.
    """
    if source.is_pattern:
        index, archives = DatasetIndex(source.root, source.classes, search=False), source.pattern_archives
    else:
        requires_labels = not source.allow_captions_only
        index = index_directory(source.root, source.classes, source.captions, source.masks, requires_labels)
        archives = source.build_archives([str(file) for file in index.files[".tar"] + index.files["parquet shard"]])
    if source.indexed_shards and all(archive.is_parquet for archive in archives):
        raise ScenewrightError(f"indexed_shards applies only to .tar shards, and {source.name} has none")
    factory, records = MaskAnnotationFactory(index), list(index.records.values())
    roles = dict.fromkeys([*(_preview_roles(archives[0]) if archives else ()), *extra_roles])
    constructors = {role: factory.get_constructor(role, index.root / "shards") for role in roles}
    if source.mask_side:
        for file, record in index.records.items():
            split_record(record, source.mask_side, factory.get_constructor("mask", file))
    kinds = {type(annotation) for record in records for annotation in record.list_annotations()}
    has_labels, has_scenes = bool(kinds or roles), SceneFileAnnotation in kinds or "scene" in roles
    classes = build_class_list(index, has_scenes) if has_labels else load_coco_classes()
    jobs: list[Job] = [records[start : start + JOB_SIZE] for start in range(0, len(records), JOB_SIZE)]
    jobs += [archive for archive in archives if not archive.is_streamed]
    plan = IndexPlan(
        builder=SampleBuilder(classes, index.category_lists, source.allow_captions_only),
        constructors=constructors,
        list_indices=index.list_indices,
        has_labels=has_labels,
        job_count=len(jobs),
        streamed_archives=[archive for archive in archives if archive.is_streamed],
        problems=index.problems,
        notes=index.notes,
    )
    return plan, jobs, list_ignored_files(index)


def _preview_roles(archive: Archive) -> list[str]:
    return list(read_image_columns(archive).masks) if archive.is_parquet else preview_shard_roles(archive)
