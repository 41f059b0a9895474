"""Parquet files with the schema that Hugging Face's `datasets` writes."""

import io
from pathlib import Path

import numpy as np
import pyarrow
import pytest
from PIL import Image
from pyarrow import parquet

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.folder import Folder


def encode_cell(values, path=None):
    Image.fromarray(values.astype(np.uint8)).save(content := io.BytesIO(), "PNG")
    return {"bytes": content.getvalue(), "path": path}


def encode_table(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), content := io.BytesIO(), row_group_size=1)
    return content.getvalue()


@pytest.mark.parametrize(
    ("image", "mask", "source"),
    [
        ("image", "annotation", "."),
        ("pixel_values", "label", "."),
        ("rgb", "semantic_map", "data/{train,test}.parquet"),
    ],
)
def test_images_masks_captions_and_splits_are_read(write_files, class_ids, image, mask, source):
    rows = [
        {mask: encode_cell(class_ids ^ i), image: encode_cell(class_ids + 9 * i, name), "text": f"row {i}"}
        for i, name in enumerate(["x/a.png", None])
    ]
    files = {"data/train.parquet": encode_table(rows), "data/test.parquet": encode_table(rows[:1])}
    root = write_files(files | {"id2label.json": {"0": "sky", "1": "dog"}})
    data = Folder(root / source, None if source == "." else root / "id2label.json")
    assert [len(indices) for indices in data.read_splits().values()] == [2, 0, 1]
    for row, index in enumerate(data.read_splits()["train"]):
        sample = data[index]
        assert np.array_equal(sample.layers.labels == data.classes.get_label("dog"), class_ids ^ row)
        assert np.array_equal(np.asarray(sample.image)[..., 0], class_ids + 9 * row)
        assert (sample.captions, Path(data.get_name(index)).name) == ((f"row {row}",), ["a.png", "train-000001"][row])


def test_invalid_rows_are_skipped_and_other_columns_ignored(write_files, class_ids):
    row = {"image": encode_cell(class_ids), "label": encode_cell(class_ids), "depth": encode_cell(class_ids)}
    rows = [row, row | {"label": None}, row | {"image": {"bytes": None, "path": "b.png"}}]
    with pytest.warns(ScenewrightWarning, match=r"b\.png has no embedded image.*000001: it has no labels"):
        data = Folder(write_files({"a.parquet": encode_table(rows), "classes.txt": "sky\ndog"}))
    assert (len(data), data.ignored_files) == (1, ["the column depth in Parquet files: 2"])


def test_table_without_images_gives_captions_and_masks(write_files, class_ids):
    table = encode_table([{"file_name": "a.jpg", "mask_file_name": "m.png", "text": "a good dog"}])
    data = Folder(write_files({"a.jpg": None, "m.png": class_ids, "metadata.parquet": table}), "camvid")
    assert (len(data), data[0].captions, data.ignored_files) == (1, ("a good dog",), [])


@pytest.mark.parametrize("source", [".", "a.parquet"])
def test_damaged_file_is_named(write_files, class_ids, source):
    root = write_files({"a.parquet": encode_table([{"image": encode_cell(class_ids)}])[:-9]})
    with pytest.raises(ScenewrightError, match=r"cannot read .*a\.parquet"):
        Folder(root / source)
