"""The dataset class for a directory in any supported format, or for a pattern of WebDataset or Parquet shards."""

import os
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from scenewright.data.dataset import CREDIT_FILE, Sample, SampleMetadata
from scenewright.data.formats.class_lists import BACKGROUND, check_id_offset
from scenewright.data.formats.index import ImageRecord
from scenewright.data.images import load_image
from scenewright.data.indexing.cache import open_index
from scenewright.data.indexing.jobs import SPLITS, LabelFn
from scenewright.data.indexing.source import DatasetSource
from scenewright.data.streaming import ShardStream
from scenewright.errors import ScenewrightError, warn
from scenewright.io.file_io import PathLike, read_text
from scenewright.scene.io.categories import resolve_class_file
from scenewright.scene.layers import Array

MAX_WARNED_PROBLEMS = 10


class MissingLabelsError(ScenewrightError):
    """The dataset has images, but no annotation of any kind."""


class Folder:
    """Every image is validated once, and the result is cached, so that an invalid one is skipped before training.

    `classes` is the path or built-in name of a class list, `captions` a caption file, and `masks` the directory of the
    class masks. With `mask_side`, "left" or "right", that half of each file is the mask. Without `mirror`, augmentation
    mirrors no sample. With `indexed_shards`, only that many training shards are indexed, and `stream` reads the others.

    If no image has annotations, `label_fn` pseudo-labels them; its labels are cached under `labeler_key`, if given.
    With `allow_captions_only`, a captioned image needs no annotation.

    `annotation_counts` counts the images with each kind of annotation, `problems` describes what was skipped or
    ambiguous, and `ignored_files` lists the other files that contribute nothing.
    """

    def __init__(
        self,
        path: PathLike,
        classes: PathLike | None = None,
        captions: PathLike | None = None,
        label_fn: LabelFn | None = None,
        allow_captions_only: bool = False,
        *,
        masks: PathLike | None = None,
        mask_side: str | None = None,
        mirror: bool = True,
        indexed_shards: int | None = None,
        labeler_key: str | None = None,
    ) -> None:
        self._source = source = DatasetSource(
            path=os.fspath(path),
            classes=None if classes is None else resolve_class_file(classes),
            captions=None if captions is None else Path(captions),
            masks=None if masks is None else Path(masks),
            mask_side=mask_side,
            indexed_shards=indexed_shards,
            allow_captions_only=allow_captions_only,
        )
        self._store = open_index(source, label_fn, labeler_key)
        summary, credit_file = self._store.summary, source.root / CREDIT_FILE
        plan, report = summary.plan, summary.report
        self.classes, self.mirror, self.annotation_counts = plan.builder.classes, mirror, report.annotation_counts
        self.statistics, self.training_statistics = summary.statistics, summary.training_statistics
        self.credit = read_text(credit_file).strip() if credit_file.is_file() else ""
        archives = [source.restore_url(archive) for archive in plan.streamed_archives]
        self.stream = ShardStream(archives, plan, mirror) if archives else None
        self._check_usable(has_labeler=label_fn is not None)
        self.problems = plan.problems + report.archive_problems + plan.notes + report.image_problems
        self.problems += report.format_notes()
        self.problems += check_id_offset(plan.list_indices, plan.builder.category_lists, report.used_categories)
        names = {self.classes[label].name for label in self.statistics.labels}
        if plan.has_labels and not allow_captions_only and names <= {BACKGROUND.name}:
            example = f"the labels in {source.name}, such as {self.list_label_files(0)[0]}"
            raise ScenewrightError(f"{example}, give no pixel a class except background")
        if self.problems:
            listed, total = "; ".join(self.problems[:MAX_WARNED_PROBLEMS]), report.record_count
            more = "; `scenewright data inspect` lists them all" * (len(self.problems) > MAX_WARNED_PROBLEMS)
            warn(f"skipped {total - len(self):,} of {total:,} images. Problems: {listed}{more}")

    def _check_usable(self, has_labeler: bool) -> None:
        plan, report, name = self._store.summary.plan, self._store.summary.report, self._source.name
        if not report.record_count:
            raise ScenewrightError("; ".join([f"{name} is not a data set: it has no images", *plan.notes[-1:]]))
        if not plan.has_labels and not self._source.allow_captions_only:
            if problems := plan.problems + report.archive_problems:
                raise ScenewrightError(f"found no labels for the images in {name}: {problems[0]}")
            if self.stream:
                raise ScenewrightError(f"found no labels for the images in {name}; streamed shards must have masks")
            if not has_labeler:
                hint = " (--masks names a directory of masks; --mask-side, the half of each file that is one)"
                raise MissingLabelsError(
                    f"found no labels for the images in {name}{hint * (not self._source.is_pattern)}"
                )
        if not len(self):
            raise ScenewrightError(f"none of the images in {name} can be used: {report.image_problems[0]}")

    def __len__(self) -> int:
        return self._store.summary.sample_count

    def __getitem__(self, index: int) -> Sample:
        record = self._read_record(index)
        sample = self._store.summary.plan.builder.build_sample(record, load_image(record.image))
        return sample if self.mirror else sample._replace(has_sides=True)

    def get_metadata(self, index: int) -> SampleMetadata:
        return self._store.read_metadata(index)

    def load_large_image(self, index: int, scale: int = 2) -> Image.Image:
        return load_image(self._read_record(index).image)

    def get_name(self, index: int) -> str:
        return str(self._read_record(index).image)

    def list_label_files(self, index: int) -> list[str]:
        """Return the files from which the sample's annotations and captions were read."""
        return [str(file) for file in self._read_record(index).list_label_files()]

    def read_image_digests(self) -> Array:
        """Return a 64-bit digest of each image's pixels."""
        return self._store.read_digests()

    def read_splits(self) -> dict[str, Array]:
        """Return the indices of the user's "train", "val" and "test" images, or {} if the dataset is not divided."""
        splits = self._store.read_splits()
        if splits.all() or not splits.any():
            return {}
        return {name: np.flatnonzero(splits == code) for code, name in enumerate(SPLITS)}

    @cached_property
    def ignored_files(self) -> list[str]:
        return self._store.read_ignored_files()

    def _read_record(self, index: int) -> ImageRecord:
        record = self._store.read_record(index)
        if record.archive:
            self._source.restore_url(record.archive)
        return record
