"""Tokenizes the shards that have no index, in one pass.

Each input shard gives one token shard, which depends only on the seed and on that input. So the pass resumes at a
shard boundary, and the transformer, which samples from the tokens, resumes exactly.
"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenewright.data.dataset import Sample
from scenewright.data.prefetch import map_in_threads
from scenewright.data.sample_builder import DIGEST_DTYPE, compute_pixel_hash
from scenewright.data.streaming import ShardStream
from scenewright.data.subsets import LabelMapping
from scenewright.errors import format_names, warn
from scenewright.io.file_io import MAX_DATA_BYTES, read_bytes, read_json, write_bytes
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.scene.classes import IGNORE_LABEL
from scenewright.training.image_digests import add_training_digests
from scenewright.training.token_cache import ENCODE_BATCH_SIZE, prepare_samples, serialize_shard
from scenewright.training.trainer import Trainer

DIRECTORY_NAME = "streamed"


class StreamedTokens(NamedTuple):
    paths: list[Path]
    sample_count: int


def tokenize_stream(
    stream: ShardStream, components: MakeASceneComponents, trainer: Trainer, augment: bool
) -> StreamedTokens:
    """Write the missing token shards, and record their images' digests. Shards go to the ranks round-robin."""
    distributed, directory = trainer.distributed, trainer.directory / DIRECTORY_NAME
    paths = [directory / f"{index:06}.safetensors" for index in range(len(stream.archives))]
    local_indices = range(distributed.rank, len(paths), distributed.world_size)
    progress_id = trainer.progress.add_task(DIRECTORY_NAME, total=len(local_indices), metrics="")
    for index in local_indices:
        if not paths[index].exists():
            rng = np.random.default_rng([trainer.seed, index])
            _tokenize_shard(stream, index, components, rng, augment, paths[index])
        trainer.progress.advance(progress_id)
    distributed.barrier()
    digest_paths = [path.with_suffix(".digests") for path in paths]
    if distributed.is_main_process:
        content = b"".join(read_bytes(path, MAX_DATA_BYTES) for path in digest_paths)
        add_training_digests(trainer.directory.parent, np.frombuffer(content, DIGEST_DTYPE))
        _report_problems(paths, directory)
    return StreamedTokens(paths, sum(path.stat().st_size for path in digest_paths) // np.dtype(DIGEST_DTYPE).itemsize)


def _tokenize_shard(
    stream: ShardStream,
    index: int,
    components: MakeASceneComponents,
    rng: np.random.Generator,
    augment: bool,
    path: Path,
) -> None:
    classes, problems, labels, digests = stream.plan.builder.classes, list[str](), set[int](), bytearray()
    mapping = LabelMapping(classes, components.classes, components.config.labels)

    def iterate_samples() -> Iterator[Sample]:
        for sample in stream.iterate_samples(index, problems):
            labels.update(sample.layers.count_class_pixels())
            digests.extend(compute_pixel_hash(sample.image))
            yield mapping.map_sample(sample)

    prepare = partial(prepare_samples, components=components, copy_count=1, augment=augment, rng=rng)
    batches = map_in_threads(prepare, batched(iterate_samples(), ENCODE_BATCH_SIZE, strict=False))
    content = serialize_shard(chain.from_iterable(batches), components)
    unknown = sorted(classes[label].name for label in labels if mapping.labels[label] == IGNORE_LABEL)
    write_bytes(path.with_suffix(".json"), json.dumps({"problems": problems, "unknown classes": unknown}).encode())
    write_bytes(path.with_suffix(".digests"), bytes(digests))
    write_bytes(path, content)  # last, as it marks the shard as finished


def _report_problems(paths: list[Path], directory: Path) -> None:
    problem_count, first_problem, unknown = 0, "", set[str]()
    for report in (read_json(path.with_suffix(".json")) for path in paths):
        problem_count += len(report["problems"])
        first_problem = first_problem or next(iter(report["problems"]), "")
        unknown.update(report["unknown classes"])
    if problem_count:
        warn(f"the streamed shards had {problem_count:,} problems, listed in {directory}; the first: {first_problem}")
    if unknown:
        warn(f"no indexed shard has these classes, so they were unlabeled: {format_names(sorted(unknown))}")
