"""Writes a dataset as a directory of images, scenes and captions."""

from pathlib import Path

import numpy as np

from scenewright.data.dataset import CLASSES_FILE, CREDIT_FILE, PAIRS_FILE, Dataset
from scenewright.data.pairs import PAIR_COLUMNS, PairedDataset
from scenewright.data.sketch_augmentation import simulate_sketch
from scenewright.errors import ScenewrightError
from scenewright.io.file_io import PathLike, write_atomically, write_bytes
from scenewright.io.progress import track_progress
from scenewright.scene.classes import write_classes
from scenewright.scene.scene import Scene


def export_dataset(data: Dataset, path: PathLike, seed: int = 0, sketches: bool = True) -> None:
    """Write `data` in the layout that `Folder` reads, with any pairs and, if `sketches`, simulated sketches."""
    root = Path(path)
    if root.is_file() or any(root.glob("*")):
        raise ScenewrightError(f"{path} holds other files; choose a new or empty directory")
    write_classes(data.classes, root / CLASSES_FILE)
    write_bytes(root / CREDIT_FILE, f"{data.credit}\n".encode())
    datasets = {"": data, "b": data.paired_data} if isinstance(data, PairedDataset) else {"": data}
    if len(datasets) > 1:
        rows = (f"{index:06}.png,{index:06}b.png" for index in range(len(data)))
        write_bytes(root / PAIRS_FILE, "\n".join([",".join(PAIR_COLUMNS), *rows, ""]).encode())
    for index in track_progress(range(len(data)), "draw"):
        for suffix, dataset in datasets.items():
            sample, name = dataset[index], f"{index:06}{suffix}"
            Scene(sample.layers, data.classes, sample.attributes).save(root / "scenes" / f"{name}.png")
            if sketches:
                sketch = simulate_sketch(sample.layers, np.random.default_rng([seed, index]))
                Scene(sketch, data.classes).save(root / "sketches" / f"{name}.png")
            write_bytes(root / "captions" / f"{name}.txt", "".join(f"{line}\n" for line in sample.captions).encode())
            with write_atomically(root / "images" / f"{name}.png") as partial:  # last, as it marks a whole sample
                sample.image.save(partial, "PNG", compress_level=3)
