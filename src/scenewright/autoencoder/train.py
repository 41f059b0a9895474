"""`train` for an autoencoder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from scenewright.autoencoder.components import AutoencoderComponents
from scenewright.autoencoder.config import MAX_VOCABULARY_SIZE, AutoencoderConfig
from scenewright.autoencoder.presets import AUTO_ENCODER_PRESETS, AutoencoderRecipe
from scenewright.autoencoder.task import AutoencoderTask, CenterCropDataset
from scenewright.data.dataset import PAIRS_FILE, Dataset
from scenewright.data.pairs import PairedDataset
from scenewright.data.subsets import split_dataset
from scenewright.errors import ScenewrightError, format_names, warn
from scenewright.io.run_directory import compute_digest
from scenewright.models.model_card import format_model_card
from scenewright.text.bpe import split_words
from scenewright.training.run import TrainingRun

MAX_VOCABULARY_SAMPLES = 100_000  # samples, evenly strided, whose captions form the vocabulary

DESCRIPTION = "After Homemade DALL·E (Pal and West): generates an image from a prompt and a nonverbal latent."


def train_autoencoder(
    data: Dataset,
    recipe: AutoencoderRecipe | None,
    base_directory: Path | None,
    stage_names: Sequence[str] | None,
    run: TrainingRun,
) -> None:
    """See `train`. A fine-tuned model keeps its architecture and its vocabulary."""
    if stage_names:
        raise ScenewrightError(f"an autoencoder is trained in one stage, got stages={list(stage_names)}")
    base = AutoencoderComponents.load(base_directory) if base_directory else None
    recipe = recipe or (_find_closest_preset(base.config) if base else AUTO_ENCODER_PRESETS["shapes"])
    stage = recipe.stage.with_micro_batches(run.micro_batches_per_step, run.distributed.world_size)
    if stage.paired and not isinstance(data, PairedDataset):
        warn(f"the data has no {PAIRS_FILE}, so training is plain, and not paired")
        stage = stage.model_copy(update={"paired": False})
    datasets = [data, data.paired_data] if stage.paired and isinstance(data, PairedDataset) else [data]
    indices = range(0, len(data), -(-len(data) // MAX_VOCABULARY_SAMPLES))
    captions = [text for dataset in datasets for index in indices for text in dataset.get_metadata(index).captions]
    torch.manual_seed(run.seed)
    components = _build_components(base, recipe, captions).to(run.distributed.device)
    config, architecture = components.config, components.config.architecture
    splits = zip(*(split_dataset(dataset, run.validation_size) for dataset in datasets), strict=True)
    training, validation = (CenterCropDataset(architecture.size, *split) for split in splits)
    settings = {
        "recipe": {"shape": architecture.model_dump(mode="json"), "stage": stage.model_dump(mode="json")},
        "starting model": base and compute_digest(base.network.embedding.weight.tolist()),
        "data": compute_digest([len(data), captions]),
    }
    with run.open_trainer(settings) as trainer:
        name, task = "paired" if stage.paired else "plain", AutoencoderTask(components, stage, training)
        totals = trainer.run_stage(name, task, stage, run.build_budget(stage), validation)
        history = (*config.history, run.build_stage_record(name, *totals, training, validation))
        needs_encoding = architecture.decoder.kind == "grid" and not stage.latent_dropout_prob
        config = config.model_copy(update={"history": history, "requires_encoded_latent": needs_encoding})
        bert = architecture.text_encoder
        vocabulary = f"Its text encoder is {bert}." if bert else f"Its words: {format_names(config.words)}."
        scope = f"It generates only what that data shows. {vocabulary}"
        card = format_model_card(DESCRIPTION, data.credit, scope, {"auto-encoder": components.network}, history)
        run.save_on_main_process(lambda: replace(components, config=config).save(run.output_directory, card))


def _find_closest_preset(config: AutoencoderConfig) -> AutoencoderRecipe:
    """Return the preset that best matches how the model was trained."""
    architecture, paired = config.architecture, any(record.stage == "paired" for record in config.history)
    presets = [x for x in AUTO_ENCODER_PRESETS.values() if x.architecture.decoder.kind == architecture.decoder.kind]
    return max(presets, key=lambda x: (x.architecture == architecture, x.stage.paired == paired))


def _build_components(
    base: AutoencoderComponents | None, recipe: AutoencoderRecipe, captions: list[str]
) -> AutoencoderComponents:
    """Return `base`, or new components with the most frequent words of `captions` as their vocabulary."""
    word_sets = [{word for word in split_words(caption) if word.isalnum()} for caption in set(captions)]
    counts = Counter(word for word_set in word_sets for word in word_set)
    if not counts and not (base.config if base else recipe).architecture.text_encoder:
        raise ScenewrightError("the data's captions have no words")
    most_frequent = sorted(counts, key=lambda word: (-counts[word], word))[:MAX_VOCABULARY_SIZE]
    components = base or AutoencoderComponents.from_config(recipe.architecture, sorted(most_frequent))
    if components.config.words and (unknown := sorted(counts.keys() - set(components.config.words))):
        if base:
            raise ScenewrightError(f"an autoencoder cannot gain words; train a new one for: {format_names(unknown)}")
        warn(f"the captions have more than {MAX_VOCABULARY_SIZE:,} words; ignored: {format_names(unknown)}")
    max_word_count = max(components.config.max_word_count, *map(len, word_sets))
    return replace(components, config=components.config.model_copy(update={"max_word_count": max_word_count}))
