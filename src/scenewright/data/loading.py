"""Opens the dataset that a command's arguments name."""

from typing import TypedDict, Unpack

from scenewright.data.dataset import Dataset
from scenewright.data.folder import Folder, MissingLabelsError
from scenewright.data.formats.archives import redact_url
from scenewright.data.pairs import load_pairs
from scenewright.data.pseudo_labeling_config import PseudoLabelerConfig
from scenewright.errors import warn
from scenewright.io.file_io import PathLike


class FolderOptions(TypedDict, total=False):
    """Keyword arguments of `Folder`."""

    masks: PathLike | None
    mask_side: str | None
    mirror: bool
    indexed_shards: int | None


def load_labeled_dataset(
    path: PathLike,
    classes: PathLike | None,
    captions: PathLike | None,
    config: PseudoLabelerConfig,
    **options: Unpack[FolderOptions],
) -> Folder:
    """Use the dataset's annotations or, if it has none at all, pseudo-labels."""
    data = load_annotated_dataset(path, classes, captions, **options)
    return data or load_pseudo_labeled_dataset(path, captions, config, **options)


def load_captioned_dataset(
    path: PathLike, classes: PathLike | None, captions: PathLike | None, **options: Unpack[FolderOptions]
) -> Dataset:
    """For a model without scenes. Annotations serve only to generate captions for images that have none."""
    return load_pairs(Folder(path, classes, captions, allow_captions_only=True, **options), path)


def load_annotated_dataset(
    path: PathLike, classes: PathLike | None, captions: PathLike | None, **options: Unpack[FolderOptions]
) -> Folder | None:
    """Return None for a dataset without annotations, unless `classes` is given: then that is an error."""
    try:
        return Folder(path, classes, captions, **options)
    except MissingLabelsError:
        if classes:
            raise
        return None


def load_pseudo_labeled_dataset(
    path: PathLike, captions: PathLike | None, config: PseudoLabelerConfig, **options: Unpack[FolderOptions]
) -> Folder:
    warn(f"found no labels for the images in {redact_url(str(path))}, so {config.panoptic} labels them")
    from scenewright.data.pseudo_labeling import PseudoLabeler

    label_fn = PseudoLabeler(config).get_cached_scene_path
    data = Folder(path, None, captions, label_fn, labeler_key=config.cache_key, **options)
    model_names = ", ".join(filter(None, (config.panoptic, config.parts, "face-alignment" * config.faces)))
    data.credit = f"{data.credit}\n\nThe images were model-labelled, by {model_names}.".strip()
    return data
