"""Finished images, against the tokens alone of transformers' `generate` on a Llama model of equal sizes."""

import math
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from transformers import LlamaConfig, LlamaForCausalLM

import scenewright
from scenewright.models.letterbox import Letterbox
from scenewright.models.make_a_scene.components import build_transformer
from scenewright.models.make_a_scene.pipeline import MakeAScenePipeline
from scenewright.models.request import ImageCondition
from scenewright.networks.config import ArchitectureConfig, CodebookConfig, TransformerConfig
from scenewright.scene.attributes import CanvasScene
from scenewright.scene.layers import SegmentationMaps

STORYBOOK_PROMPTS = (
    "a cow and a house in a field",
    "a boat on the sea at night",
    "a girl with a kite at sunset",
    "two cats in the snow by the forest",
    "a big bus on the road",
    "an elephant and a giraffe in the desert at dusk",
    "a man and a horse by a river",
)
LANDSCAPE_PROMPTS = (
    "a mountain and a river",
    "the sea and sand under the sky",
    "trees in the snow",
    "a road through grass",
    "rocks by the sea",
    "flowers and a mountain",
    "a building among trees",
)
EDIT_BOX = (0.1, 0.05, 0.2, 0.2)
GPT_XL = TransformerConfig(
    block_type="llama",
    num_layers=36,
    hidden_size=1280,
    num_heads=20,
    num_kv_heads=20,
    head_dim=64,
    intermediate_size=3584,
)
GPT_XL_VOCAB = 16_384
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE = 16 if DEVICE == "cpu" else 32
BATCH_ROUNDS = 3
TRIAL_DIVISOR = 8

Row = tuple[str, str]
Workload = Callable[[int], object]  # takes the run index, which selects its scene and seed
Baseline = Callable[[ArchitectureConfig, int], tuple[str, Workload]]  # takes the batch size; returns a label too


def _time_workload(workload: Workload, run: int) -> float:
    start_time = time.perf_counter()
    workload(run)
    return time.perf_counter() - start_time


def _measure_medians(workloads: dict[str, Workload], rounds: int) -> dict[str, float]:
    """Runs are interleaved, so that load changes affect all workloads equally."""
    times = [[_time_workload(workload, run) for workload in workloads.values()] for run in range(rounds)]
    return dict(zip(workloads, map(statistics.median, zip(*times, strict=True)), strict=True))


def build_transformers_baseline(architecture: ArchitectureConfig, batch_size: int) -> tuple[str, Workload]:
    """Return a label and a workload: transformers with random weights, in the faster of two dtypes."""
    sizes, grid, vocab = architecture.transformer, architecture.grids[0], architecture.image_tokenizer.quantizer.size
    config = LlamaConfig(
        vocab_size=vocab,
        hidden_size=sizes.hidden_size,
        intermediate_size=sizes.intermediate_size,
        num_hidden_layers=sizes.num_layers,
        num_attention_heads=sizes.num_heads,
        num_key_value_heads=sizes.num_kv_heads,
        head_dim=sizes.head_dim,
        eos_token_id=None,
    )
    llama = LlamaForCausalLM(config).to(DEVICE).eval()
    length = architecture.max_text_length + math.prod(architecture.get_scene_grid(grid))
    prefix = torch.randint(vocab, (batch_size, length), device=DEVICE)

    def sample_tokens(prompt: torch.Tensor, count: int) -> object:
        options = {"do_sample": True, "top_k": vocab // 2, "guidance_scale": 3.0, "max_new_tokens": count}
        return llama.generate(prompt, negative_prompt_ids=prompt * 0, **options).tolist()

    # The trial scales both parts of the workload, since bfloat16 can be faster to decode and far slower to prefill.
    trials, trial_arguments = {}, (prefix[:, : length // TRIAL_DIVISOR], math.prod(grid) // TRIAL_DIVISOR)
    for dtype in (torch.float32, torch.bfloat16):
        llama.to(dtype)
        trials[dtype] = min(_time_workload(lambda _: sample_tokens(*trial_arguments), run) for run in range(2))
    llama.to(dtype := min(trials, key=trials.get))
    return f"transformers in {str(dtype).removeprefix('torch.')}", lambda _: sample_tokens(prefix, math.prod(grid))


def _compare_workloads(
    baselines: dict[str, Workload], workloads: dict[str, Workload], rounds: int, prefix: str
) -> Iterator[Row]:
    """Each of our rows has its speed-up over each of `baselines`, in their order."""
    times = _measure_medians(baselines | workloads, rounds)
    for label, seconds in times.items():
        ratios = [f", {times[baseline] / seconds:.1f}x" for baseline in baselines if label in workloads]
        yield f"{prefix}: {label}", f"{seconds:.3f} s{''.join(ratios)}"


def compare_model(
    name: str, prompts: Sequence[str], added_class: str, baselines: Sequence[Baseline] = (build_transformers_baseline,)
) -> Iterator[Row]:
    """Time one image, a batch, and an edit that adds `added_class` in `EDIT_BOX`."""
    warnings.simplefilter("ignore", scenewright.ScenewrightWarning)
    model = scenewright.load(name, DEVICE)
    pictures = list(model.generate_batch(prompts, seeds=range(len(prompts))))
    scenes = [picture.scene for picture in pictures]
    edited_scenes = [scene.add(added_class, EDIT_BOX) for scene in scenes]

    def generate_batch(run: int, with_scenes: bool) -> object:
        seeds = range(run * BATCH_SIZE, (run + 1) * BATCH_SIZE)
        texts, batch_scenes = ([values[seed % len(prompts)] for seed in seeds] for values in (prompts, scenes))
        return list(model.generate_batch(texts, scenes=batch_scenes if with_scenes else None, seeds=seeds))

    single = {
        "from text alone": lambda run: model.generate(prompts[run], seed=run),
        "with a scene": lambda run: model.generate(prompts[run], scene=scenes[run], seed=run),
        "a local edit": lambda run: model.edit(pictures[run], scene=edited_scenes[run], seed=run),
    }
    batched = {
        "from text alone": lambda run: generate_batch(run, False),
        "with scenes": lambda run: generate_batch(run, True),
    }
    for count, workloads, rounds in ((1, single, len(prompts)), (BATCH_SIZE, batched, BATCH_ROUNDS)):
        peers = dict(build(model.architecture, count) for build in baselines)
        yield from _compare_workloads(peers, workloads, rounds, "One image" if count == 1 else f"{count} images")


def benchmark_default() -> Iterator[Row]:
    """`storybook`"""
    return compare_model("storybook", STORYBOOK_PROMPTS, "kite")


def benchmark_photos() -> Iterator[Row]:
    """`landscape`"""
    return compare_model("landscape", LANDSCAPE_PROMPTS, "rock")


def benchmark_large() -> Iterator[Row]:
    """775M parameters, random weights"""
    components = scenewright.load(device=DEVICE).components
    architecture = components.config.architecture
    image_tokenizer = architecture.image_tokenizer.model_copy(update={"quantizer": CodebookConfig(size=GPT_XL_VOCAB)})
    architecture = architecture.model_copy(update={"transformer": GPT_XL, "image_tokenizer": image_tokenizer})
    config = components.config.model_copy(update={"architecture": architecture})
    network = build_transformer(config)
    network.to(DEVICE).eval().requires_grad_(False)
    for weight in network.parameters():
        weight.add_(torch.rand_like(weight) - 0.5, alpha=0.05)  # no weight remains zero

    pipeline = MakeAScenePipeline(replace(components, config=config, transformer=network), "large")
    start_time = time.perf_counter()
    pipeline.warm_up()
    yield "Preparing our engine", f"{time.perf_counter() - start_time:.0f} s"
    request = pipeline.build_request(STORYBOOK_PROMPTS[0], Letterbox.from_size(architecture, None, None), 0, 3.0)
    labels = np.full(request.letterbox.canvas_size, components.classes.get_label("sky"))
    scene = CanvasScene(SegmentationMaps.from_labels(labels, components.classes), {})
    for count in (1,) if DEVICE == "cpu" else (1, BATCH_SIZE):
        conditions = [ImageCondition(request._replace(seed=seed), scene) for seed in range(count)]
        workloads = {"our tokens": lambda _, conditions=conditions: pipeline.sample_image_tokens(conditions)}
        peers = dict([build_transformers_baseline(architecture, count)])
        yield from _compare_workloads(peers, workloads, 1, "One image" if count == 1 else f"{count} images")
