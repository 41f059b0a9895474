"""Runs one job of a plan: decodes each of its images once, and keeps all that later starts need."""

import os
import pickle
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from PIL import Image

from scenewright.data.dataset import SampleMetadata
from scenewright.data.formats.annotations import SceneFileAnnotation
from scenewright.data.formats.archives import READ_BLOCK_BYTES, Archive, ArchiveMember, EmbeddedFile
from scenewright.data.formats.index import ImageRecord
from scenewright.data.formats.parquet import read_parquet
from scenewright.data.formats.webdataset import ArchiveReader, read_shard
from scenewright.data.images import validate_image
from scenewright.data.indexing.plan import IndexPlan, Job
from scenewright.data.sample_builder import compute_pixel_hash
from scenewright.data.statistics import ChunkCounts, count_chunk
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import MAX_DATA_BYTES, read_bytes, wrap_write_errors

MAX_PENDING_IMAGES = 256  # submitted to the validation threads at a time
SPLITS = ("train", "val", "test")  # an image without a split counts as the first

LabelFn = Callable[[Image.Image], Path]  # maps an image to a scene file, in COCO's classes


@dataclass
class ValidationReport:
    """`note_counts` and `note_examples` have the count and the first image of each kind of ambiguous input."""

    record_count: int = 0
    archive_problems: list[str] = field(default_factory=list)
    image_problems: list[str] = field(default_factory=list)
    note_counts: Counter[str] = field(default_factory=Counter)
    note_examples: dict[str, str] = field(default_factory=dict)
    annotation_counts: Counter[str] = field(default_factory=Counter)
    ignored_counts: Counter[str] = field(default_factory=Counter)
    used_categories: set[tuple[int, str]] = field(default_factory=set)

    def merge_report(self, later: ValidationReport) -> None:
        self.record_count += later.record_count
        self.archive_problems += later.archive_problems
        self.image_problems += later.image_problems
        self.note_counts.update(later.note_counts)
        self.note_examples = later.note_examples | self.note_examples
        self.annotation_counts.update(later.annotation_counts)
        self.ignored_counts.update(later.ignored_counts)
        self.used_categories |= later.used_categories

    def format_notes(self) -> list[str]:
        counts = self.note_counts.items()
        return [f"{self.note_examples[note]}{f' (and {n - 1:,} more)' * (n > 1)}: {note}" for note, n in counts]


@dataclass(frozen=True)
class JobResult:
    rows: list[tuple[bytes, bytes]]  # each valid image's pickled record and metadata
    digests: bytes
    splits: bytes  # each image's index in SPLITS
    counts: ChunkCounts
    training_counts: ChunkCounts
    report: ValidationReport


class _ValidImage(NamedTuple):
    record: ImageRecord
    metadata: SampleMetadata
    digest: bytes
    notes: list[str]


def run_job(
    job: Job, plan: IndexPlan, label_fn: LabelFn | None, extracted_path: Path, advance: Callable[[float], None]
) -> JobResult:
    """A Parquet file's images are copied to `extracted_path`. `advance` receives each image's fraction of the job."""
    label_fn = None if plan.has_labels or plan.problems else label_fn
    reader, valid = ArchiveReader(plan.constructors), list[_ValidImage]()
    with _open_records(job, reader, extracted_path) as records:
        report = ValidationReport(len(records), reader.problems, ignored_counts=reader.ignored_counts)
        is_usable = plan.has_labels or plan.builder.allow_captions_only or label_fn
        with ThreadPoolExecutor(1 if label_fn else os.process_cpu_count()) as pool:
            for result in pool.map(
                lambda record: _validate_record(record, plan, label_fn, report),
                records if is_usable else (),
                buffersize=MAX_PENDING_IMAGES,
            ):
                if isinstance(result, str):
                    report.image_problems.append(result)
                else:
                    valid.append(result)
                advance(1 / len(records))
    for record, _, _, notes in valid:
        report.annotation_counts.update(dict.fromkeys((entry.kind for entry in record.list_annotations()), 1))
        report.annotation_counts["captions made from the scene" if record.generated_captions else "captions"] += 1
        report.note_counts.update(notes)
        report.note_examples = dict.fromkeys(notes, str(record.image)) | report.note_examples
    splits = bytes(SPLITS.index(image.record.split or SPLITS[0]) for image in valid)
    counts = count_chunk(image.metadata for image in valid)
    training = (image.metadata for image, split in zip(valid, splits, strict=True) if not split)
    rows = [(pickle.dumps(image.record), pickle.dumps(image.metadata)) for image in valid]
    digests = b"".join(image.digest for image in valid)
    return JobResult(rows, digests, splits, counts, count_chunk(training) if any(splits) else counts, report)


def _validate_record(
    record: ImageRecord, plan: IndexPlan, label_fn: LabelFn | None, report: ValidationReport
) -> _ValidImage | str:
    """Return the problem if the record is invalid."""
    try:
        image, notes = validate_image(record.image, bool(record.annotations))
    except ScenewrightError as error:
        return str(error)
    if label_fn:  # the scene is embedded, so that the index outlives the cache of pseudo-labels
        scene_file = EmbeddedFile(str(path := label_fn(image)), read_bytes(path, MAX_DATA_BYTES))
        record.annotations[scene_file].append(SceneFileAnnotation(scene_file))
    try:
        metadata = plan.builder.build_sample(record, image, report.used_categories).get_metadata()
    except ScenewrightError as error:
        return f"{record.image}: {error}"
    return _ValidImage(record, metadata, compute_pixel_hash(image), notes)


@contextmanager
def _open_records(job: Job, reader: ArchiveReader, extracted_path: Path) -> Iterator[Sequence[ImageRecord]]:
    if not isinstance(job, Archive):
        yield job
        return
    with _download_archive(job) as archive:
        if archive.is_parquet:
            archive, records = read_parquet(archive, reader, extracted_path)
        else:
            records = read_shard(archive, reader)
        for record in records:
            record.archive, record.split = archive, job.split
        yield records


@contextmanager
def _download_archive(archive: Archive) -> Iterator[Archive]:
    """Yield `archive` with the URL of a local file. A remote one is fetched once, in order, to a temporary file."""
    if not archive.is_remote:
        yield archive
        return
    if not archive.is_parquet:
        ArchiveMember(archive, "", 1, 1).read_content()  # training needs range requests, so fail now without them
    with wrap_write_errors("the temporary directory"), TemporaryDirectory() as directory:
        with archive.open_file(read_ahead=False) as remote, open(path := Path(directory, "shard"), "wb") as local:
            shutil.copyfileobj(remote, local, READ_BLOCK_BYTES)
        yield replace(archive, url=str(path))
