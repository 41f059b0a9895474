"""`ablate shapes`: the paper's result that plain training ignores the prompt and paired training follows it."""

from pathlib import Path
from typing import NamedTuple, cast

from PIL import Image, ImageDraw, ImageFont

from scenewright.autoencoder.evaluation import evaluate_autoencoder
from scenewright.autoencoder.pipeline import AutoencoderPipeline
from scenewright.autoencoder.presets import AUTO_ENCODER_PRESETS
from scenewright.autoencoder.shapes_dataset import ShapesDataset, shape_pairs
from scenewright.io.file_io import PathLike, write_atomically
from scenewright.io.report import Report
from scenewright.io.run_directory import lock_run_directory
from scenewright.models.loading import load
from scenewright.models.model_directory import CONFIG_FILE
from scenewright.training.pipeline import train

PRESETS = ("homemade-54", "homemade-54-paired", "homemade-1024", "homemade-1024-paired")
MAX_WIDTH = 64  # at their full 10 million parameters the presets need hours on a CPU
DEFAULT_STEPS = 5000  # per preset
METRIC_KEYS = ("psnr", "by_text", "follows", "ignores", "changed_shape", "random")
EDIT_PROMPTS = ("circle", "star", "triangle", "square", "hexagon")
RANDOM_LATENT_PROMPTS = ("star", "triangle")
SOURCE_INDICES = (1, 3)  # of the test set: a star and a square
CELL_SIZE, GAP, LABEL_WIDTH, HEADER_HEIGHT = 72, 12, 180, 40  # pixels


class AblationResult(NamedTuple):
    reports: list[Report]  # one per preset, then the bundled model's
    grid: Path


def run_ablation(
    output: PathLike, *, minutes: float | None = None, steps: int | None = None, seed: int = 0, count: int = 200
) -> AblationResult:
    """Train the paper's presets at `MAX_WIDTH` with equal budgets in `output`. Repeating the call resumes it."""
    output, test_data = Path(output), ShapesDataset(max(count, max(SOURCE_INDICES) + 1), seed + 1)
    steps = DEFAULT_STEPS if minutes is None and steps is None else steps
    with lock_run_directory(output, output, {"minutes": minutes, "steps": steps, "seed": seed, "data": "shapes"}):
        for name in (name for name in PRESETS if not (output / name / CONFIG_FILE).exists()):
            recipe, run_minutes = AUTO_ENCODER_PRESETS[name].limit_width(MAX_WIDTH), minutes and minutes / len(PRESETS)
            train(shape_pairs(seed=seed), output / name, preset=recipe, minutes=run_minutes, steps=steps, seed=seed)
    models = [*(cast(AutoencoderPipeline, load(output / name)) for name in PRESETS), load("shapes")]
    reports = [evaluate_autoencoder(model, test_data, count) for model in models]
    for report in reports:
        report.metrics = [report[key] for key in METRIC_KEYS]
    with write_atomically(output / "grid.png") as temporary_path:
        _render_grid(models, [test_data[index].image for index in SOURCE_INDICES]).save(temporary_path, "PNG")
    return AblationResult(reports, output / "grid.png")


def _render_grid(models: list[AutoencoderPipeline], sources: list[Image.Image]) -> Image.Image:
    """Render one row per model: each source edited with each of `EDIT_PROMPTS`, then decoded random latents."""
    headers = [("input", *EDIT_PROMPTS)] * len(sources) + [RANDOM_LATENT_PROMPTS]
    width = LABEL_WIDTH + sum(len(names) * CELL_SIZE + GAP for names in headers)
    grid = Image.new("RGB", (width, HEADER_HEIGHT + len(models) * CELL_SIZE), "white")
    draw, font = ImageDraw.Draw(grid), ImageFont.load_default(14)
    for row, model in enumerate(models):
        top, left = HEADER_HEIGHT + row * CELL_SIZE, LABEL_WIDTH
        draw.text((left - GAP, top + CELL_SIZE // 2), model.name, "black", font, "rm")
        groups = [[x, *(model.edit(model.extract(x), text=text).image for text in EDIT_PROMPTS)] for x in sources]
        groups.append([model.decode(model.latent(seed), text) for seed, text in enumerate(RANDOM_LATENT_PROMPTS)])
        for names, images in zip(headers, groups, strict=True):
            for name, image in zip(names, images, strict=True):
                grid.paste(image.resize((CELL_SIZE - 2, CELL_SIZE - 2), Image.Resampling.LANCZOS), (left + 1, top + 1))
                if row == 0:
                    draw.text((left + CELL_SIZE // 2, 30), name, "black", font, "mm")
                left += CELL_SIZE
            left += GAP
    draw.text((width - GAP - CELL_SIZE, 12), "random latents", "black", font, "mm")
    return grid
