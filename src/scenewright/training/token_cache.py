"""The tokenized dataset, computed once and cached in shards on disk."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from scenewright.data.dataset import Dataset, Sample, chunk_indices
from scenewright.data.prefetch import prefetch_map
from scenewright.data.transforms import augment_photo, augment_sample, resize_to_grid
from scenewright.errors import ScenewrightError, format_error
from scenewright.io.file_io import write_bytes
from scenewright.models.make_a_scene.components import MakeASceneComponents
from scenewright.networks.config import GridShape
from scenewright.scene.layers import Array
from scenewright.training.tokenization import (
    EXACT_SCENE_INDEX,
    PreparedBatch,
    TokenBatch,
    encode_batch,
    prepare_batch,
    sample_grid,
)
from scenewright.training.trainer import Trainer

SHARD_SIZE = 256  # samples, unless that would give more than `MAX_SHARD_COUNT`
MAX_SHARD_COUNT = 16_384  # Linux allows a process 65,530 memory mappings
SHARD_VERSION = "1"
ENCODE_BATCH_SIZE = 32
BALANCE_CANDIDATE_COUNT = 256  # samples, among which the classes of a batch are balanced
BALANCE_MAP_STRIDE = 4  # class areas are counted on a subsampled map


class TokenDataset:
    """Each shard is opened once, and stays memory-mapped. Only the pages of the sampled rows are read."""

    def __init__(self, paths: list[Path]) -> None:
        self._shards: dict[str, list[safe_open]] = defaultdict(list)  # by grid
        self.truncated_caption_count = 0
        self.seconds = 0.0  # spent on tokenization
        counts = defaultdict(list)
        for path in paths:
            try:
                shard = safe_open(path, "np")
                self.truncated_caption_count += int(shard.metadata()["cut_captions"])
                self.seconds += float(shard.metadata()["seconds"])
                for grid in sorted({key.partition("/")[0] for key in shard.keys()}):  # noqa: SIM118
                    self._shards[grid].append(shard)
                    counts[grid].append(shard.get_slice(f"{grid}/text").get_shape()[0])
            except (OSError, SafetensorError) as error:
                raise ScenewrightError(f"cannot read {path}: {format_error(error)}; delete it to rebuild it") from error
        self._starts = {grid: np.cumsum([0, *shard_sizes]) for grid, shard_sizes in counts.items()}

    def __len__(self) -> int:
        return sum(int(starts[-1]) for starts in self._starts.values())

    def sample_batch(self, count: int, rng: np.random.Generator, *, balance_classes: bool = False) -> TokenBatch:
        """Sample from one grid, which is chosen in proportion to its sample count."""
        sizes = np.array([starts[-1] for starts in self._starts.values()])
        grid = list(self._starts)[rng.choice(len(sizes), p=sizes / sizes.sum())]
        indices = rng.integers(self._starts[grid][-1], size=BALANCE_CANDIDATE_COUNT if balance_classes else count)
        if balance_classes:
            class_maps = self._read_rows(grid, "maps", indices)[:, EXACT_SCENE_INDEX, ..., 0]
            class_maps = class_maps[:, ::BALANCE_MAP_STRIDE, ::BALANCE_MAP_STRIDE]
            indices = rng.choice(indices, count, p=compute_balanced_probabilities(class_maps))
        return TokenBatch(*(torch.from_numpy(self._read_rows(grid, field, indices)) for field in TokenBatch._fields))

    def _read_rows(self, grid: str, field: str, indices: Array) -> Array:
        starts = self._starts[grid]
        shard_indices = np.searchsorted(starts, indices, side="right") - 1
        locations = zip(shard_indices.tolist(), (indices - starts[shard_indices]).tolist(), strict=True)
        return np.stack([self._shards[grid][shard].get_slice(f"{grid}/{field}")[row] for shard, row in locations])


def compute_balanced_probabilities(class_maps: Array) -> Array:
    """Return a probability for each of the [N, H, W] maps: that of a uniform class, and then of one of its pixels.

    Unlabeled pixels, which are -1, count as one more class.
    """
    labels = class_maps.reshape(len(class_maps), -1).astype(np.intp) + 1
    weights = (1 / np.bincount(labels.ravel())[labels]).sum(1)
    return np.asarray(weights / weights.sum())


def tokenize_dataset(
    data: Dataset,
    components: MakeASceneComponents,
    trainer: Trainer,
    name: str = "tokens",
    copy_count: int = 1,
    augment: bool = False,
    extra_paths: Sequence[Path] = (),
) -> TokenDataset:
    """Write the missing shards, with `copy_count` versions of each sample. Shards go to the ranks round-robin.

    The result includes the finished shards `extra_paths`.
    """
    default_length = max(1, SHARD_SIZE // copy_count)
    length = max(default_length, math.ceil(len(data) / MAX_SHARD_COUNT))
    suffix = "" if length == default_length else f"-{length}"  # so that shards of two lengths are never mixed
    distributed, shards = trainer.distributed, chunk_indices(range(len(data)), length)
    paths = [trainer.directory / name / f"{index:06}{suffix}.safetensors" for index in range(len(shards))]
    local = [*zip(paths, shards, strict=True)][distributed.rank :: distributed.world_size]
    batch_size = ENCODE_BATCH_SIZE // copy_count
    missing = {path: chunk_indices(indices, batch_size) for path, indices in local if not path.exists()}
    progress_id = trainer.progress.add_task(name, total=len(local), completed=len(local) - len(missing), metrics="")
    prepare = partial(_prepare_chunk, data, components, copy_count, augment, trainer.seed)
    with closing(prefetch_map(prepare, chain.from_iterable(missing.values()), distributed.device)) as prepared:
        for path, chunks in missing.items():
            write_bytes(path, serialize_shard(chain.from_iterable(islice(prepared, len(chunks))), components))
            trainer.progress.advance(progress_id)
    distributed.barrier()
    return TokenDataset([*paths, *extra_paths])


def _prepare_chunk(
    data: Dataset, components: MakeASceneComponents, copy_count: int, augment: bool, seed: int, indices: range
) -> list[PreparedBatch]:
    rng = np.random.default_rng([seed, indices.start])
    return prepare_samples(map(data.__getitem__, indices), components, copy_count, augment, rng)


def prepare_samples(
    samples: Iterable[Sample],
    components: MakeASceneComponents,
    copy_count: int,
    augment: bool,
    rng: np.random.Generator,
) -> list[PreparedBatch]:
    """Return one batch for each grid. The first copy of each sample is only resized."""
    architecture = components.config.architecture

    def augment_copy(sample: Sample) -> Sample:
        if not augment:
            return augment_sample(sample, architecture, rng)
        grid = sample_grid(architecture, sample.image.size, rng)
        return augment_photo(sample, architecture.get_image_size(grid), rng)

    by_grid = defaultdict[GridShape, list[Sample]](list)
    for sample in samples:
        for copy in (resize_to_grid(sample, architecture), *(augment_copy(sample) for _ in range(copy_count - 1))):
            by_grid[architecture.find_nearest_grid(*copy.image.size)].append(copy)
    return [prepare_batch(copies, grid, components, rng, augment) for grid, copies in by_grid.items()]


def serialize_shard(batches: Iterable[PreparedBatch], components: MakeASceneComponents) -> bytes:
    start_time, truncated_count, fields = time.monotonic(), 0, defaultdict(list)
    for batch in batches:
        tokens = encode_batch(batch, components)
        truncated_count += batch.truncated_caption_count
        for field, tensor in tokens._asdict().items():
            fields[f"{tokens.image.shape[1]}x{tokens.image.shape[2]}/{field}"].append(tensor.cpu())
    tensors, seconds = {key: torch.cat(chunks) for key, chunks in fields.items()}, time.monotonic() - start_time
    return save(tensors, {"version": SHARD_VERSION, "cut_captions": str(truncated_count), "seconds": f"{seconds:.2f}"})
