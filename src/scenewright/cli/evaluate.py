"""`evaluate` and `ablate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from scenewright.cli.data import (
    ArtOption,
    CaptionsOption,
    ClassesOption,
    JsonOption,
    MaskSideOption,
    MasksOption,
    SeedOption,
    get_synthetic_dataset_name,
)
from scenewright.cli.generate import DeviceOption
from scenewright.cli.train import DATA_HELP, MinutesOption, StepsOption
from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.errors import ScenewrightError

if TYPE_CHECKING:
    from scenewright.data.dataset import Dataset
    from scenewright.io.report import Report

EVALUATION_SEED = 2**40  # of a synthetic dataset: far from any that a training run is likely to use
ABLATION_TRAINING_SIZE = 8192  # of the storybook dataset

CountOption = Annotated[int, Option("-n", "--count", min=2, max=100_000, help="The number of test samples.")]
ProbeSizeOption = Annotated[int, Option(min=1, max=20_000, help="The number of images that the judge is trained on.")]
ProbeFileOption = Annotated[Path | None, Option(help="A file that caches the judge, for later runs on this dataset.")]
DinoOption = Annotated[str | None, Option(help="Another DINOv2, as a hub ID or a directory.")]
ClipOption = Annotated[str | None, Option(help="Another CLIP, as a hub ID or a directory.")]
InceptionOption = Annotated[str | None, Option(help="A file with the Inception weights.")]
VggOption = Annotated[str | None, Option(help="A file with VGG-16's weights.")]


def evaluate(
    source: Annotated[str, Argument(metavar="DATA", help=DATA_HELP)],
    model: Annotated[str | None, Option(help="A model's name, directory or hub ID. Default: storybook.")] = None,
    generated: Annotated[Path | None, Option(help="Score the images in this directory, paired by name.")] = None,
    as_json: JsonOption = False,
    html: Annotated[Path | None, Option(help="Also write a report with images.")] = None,
    count: CountOption = 200,
    exam: Annotated[Path | None, Option(help="A directory of additional sketches and prompts to score.")] = None,
    judge: ProbeFileOption = None,
    judge_pictures: ProbeSizeOption = 2000,
    dino: DinoOption = None,
    clip: ClipOption = None,
    inception: InceptionOption = None,
    vgg: VggOption = None,
    device: DeviceOption = None,
    classes: ClassesOption = None,
    captions: CaptionsOption = None,
    masks: MasksOption = None,
    mask_side: MaskSideOption = None,
    art: ArtOption = None,
) -> None:
    """Measure a model's tokenizers, its image quality, and its adherence to scenes and prompts."""
    synthetic = get_synthetic_dataset_name(source)
    if generated and (model or exam or synthetic):
        raise ScenewrightError("--generated needs a data set with file names, and takes neither --model nor --exam")
    if (masks or mask_side) and synthetic:
        raise ScenewrightError(f"--masks and --mask-side do not apply to the synthetic dataset {synthetic}")

    from scenewright.autoencoder.shapes_dataset import ShapesDataset
    from scenewright.data.loading import load_captioned_dataset, load_labeled_dataset
    from scenewright.data.storybook.swap_pairs import SwapPairsDataset
    from scenewright.data.storybook.world import Storybook
    from scenewright.evaluation import evaluate as run
    from scenewright.evaluation.benchmark import BenchmarkCase, read_benchmark
    from scenewright.evaluation.context import FeatureExtractorConfig
    from scenewright.evaluation.generated_images import evaluate_generated
    from scenewright.evaluation.storybook_benchmark import build_storybook_benchmark
    from scenewright.io.file_io import check_writable
    from scenewright.models.loading import load
    from scenewright.models.model_directory import DEFAULT_MODEL, SceneUnsupportedError
    from scenewright.models.registry import get_model_kind

    if html:
        check_writable(html)
    dino, clip = dino or FeatureExtractorConfig.dino, clip or FeatureExtractorConfig.clip
    options: dict[str, Any] = {"count": count, "probe_image_count": judge_pictures, "probe_path": judge}
    options["extractor_config"] = FeatureExtractorConfig(dino, clip, inception, vgg)
    if generated:
        folder = load_labeled_dataset(
            source, classes, captions, PseudoLabelerConfig(), masks=masks, mask_side=mask_side
        )
        _write_report(evaluate_generated(generated, folder, **options), as_json, html)
        return
    pipeline = load(model or DEFAULT_MODEL, device)
    has_scenes, benchmarks = get_model_kind(pipeline.config).has_scenes, dict[str, list[BenchmarkCase]]()
    if not has_scenes and (exam or judge):
        raise SceneUnsupportedError(pipeline.name)
    if has_scenes and synthetic == "storybook":
        benchmarks["held-out"] = build_storybook_benchmark(count, EVALUATION_SEED + 1, art)
    if exam:
        benchmarks["exam"] = read_benchmark(exam, pipeline.require_scenes().classes)
    data: Dataset
    size = count + max(count, judge_pictures)
    if synthetic == "shapes":
        data = ShapesDataset(size, EVALUATION_SEED)
    elif synthetic:
        data = (SwapPairsDataset if synthetic == "swaps" else Storybook)(size, EVALUATION_SEED, art)
    elif has_scenes:
        data = load_labeled_dataset(source, classes, captions, PseudoLabelerConfig(), masks=masks, mask_side=mask_side)
    else:
        data = load_captioned_dataset(source, classes, captions, masks=masks, mask_side=mask_side)
    _write_report(run.evaluate(pipeline, data, benchmarks=benchmarks, **options), as_json, html)


def _write_report(report: Report, as_json: bool, html: Path | None) -> None:
    from scenewright.io.file_io import write_bytes

    print(report.to_json() if as_json else report.to_text())
    if html:
        write_bytes(html, report.to_html().encode())


def ablate(
    source: Annotated[str, Argument(metavar="DATA", help="A directory, storybook, or shapes for the second paper.")],
    output: Annotated[Path, Option("-o", "--output", help="A directory for the models and the report.")],
    preset: Annotated[str | None, Option(help="As for train.")] = None,
    minutes: MinutesOption = None,
    steps: StepsOption = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
    count: CountOption = 200,
    judge: ProbeFileOption = None,
    judge_pictures: ProbeSizeOption = 2000,
    dino: DinoOption = None,
    clip: ClipOption = None,
    inception: InceptionOption = None,
    vgg: VggOption = None,
    classes: ClassesOption = None,
    captions: CaptionsOption = None,
    masks: MasksOption = None,
    mask_side: MaskSideOption = None,
    art: ArtOption = None,
) -> None:
    """Train and evaluate each variant of a paper's ablation, with equal budgets. Run it again to resume."""
    if get_synthetic_dataset_name(source) == "shapes":
        from scenewright.autoencoder.ablation import run_ablation
        from scenewright.io.report import format_comparison_table

        if preset:
            raise ScenewrightError("`ablate shapes` trains the second paper's own presets, so it takes no --preset")
        reports, grid = run_ablation(output, minutes=minutes, steps=steps, seed=seed, count=count)
        if as_json:
            print(f"[{', '.join(report.to_json() for report in reports)}]")
        else:
            print(format_comparison_table(reports), "", f"Pictures: {grid}", sep="\n")
        return

    from scenewright.data.loading import load_labeled_dataset
    from scenewright.data.storybook.world import Storybook
    from scenewright.evaluation import ablation
    from scenewright.evaluation.context import FeatureExtractorConfig

    report = ablation.ablate(
        Storybook(2 * count + ABLATION_TRAINING_SIZE, seed, art)
        if get_synthetic_dataset_name(source) == "storybook"
        else load_labeled_dataset(source, classes, captions, PseudoLabelerConfig(), masks=masks, mask_side=mask_side),
        output,
        preset=preset or "illustration",
        minutes=minutes,
        steps=steps,
        seed=seed,
        count=count,
        probe_image_count=judge_pictures,
        probe_path=judge,
        extractor_config=FeatureExtractorConfig(
            dino or FeatureExtractorConfig.dino, clip or FeatureExtractorConfig.clip, inception, vgg
        ),
    )
    _write_report(report, as_json, output / "report.html")
