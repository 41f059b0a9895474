"""Runs a lazy stream of requests through a pipeline in batches, so that memory use does not grow with their count."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import TYPE_CHECKING

from scenewright.data.prefetch import map_in_threads
from scenewright.errors import ScenewrightError
from scenewright.models.output import Picture
from scenewright.models.request import GenerationOutput, GenerationRequest
from scenewright.scene.scene import Scene

if TYPE_CHECKING:
    from scenewright.models.base import ScenePipeline

BatchItem = tuple[GenerationRequest, Scene | None]  # with the user's scene, at its own resolution


def generate_in_batches(model: ScenePipeline, items: Iterable[BatchItem], count: int) -> Iterator[Picture]:
    """Yield an image for each of the `count` `items`. An invalid item raises after the images of those before it."""
    errors: list[ScenewrightError] = []

    def read_items() -> Iterator[BatchItem]:
        try:
            yield from items
        except ScenewrightError as error:
            errors.append(error)

    def run_batch(batch: Sequence[BatchItem]) -> Iterable[tuple[BatchItem, GenerationOutput]]:
        return zip(batch, model.run_batch([request for request, _ in batch]), strict=True)

    engine = model.sampler.engine
    thread_count = max(1, min(count, engine.max_workers))
    batch_size = max(1, min(engine.batch_size, math.ceil(count / thread_count)))
    batches = batched(read_items(), batch_size, strict=False)
    for results in map_in_threads(run_batch, batches, thread_count) if thread_count > 1 else map(run_batch, batches):
        for (request, scene), output in results:
            yield model.build_picture(request, scene, output)
    if errors:
        raise errors[0]
