"""The report of `data inspect`: label files, captions, and what was ignored."""

import json
from pathlib import Path

import pytest

from scenewright import Scene, ScenewrightWarning
from scenewright.data.folder import Folder, MissingLabelsError
from scenewright.data.inspection import inspect_dataset


def test_report_lists_label_files_captions_and_ignored_files(write_files, class_ids, monkeypatch):
    files = {"images/a.jpg": None, "masks/a.png": class_ids, "images/a.txt": "a good dog", "classes.txt": "sky\ndog"}
    files |= {"batch/b.jpg": None, "batch/b_mask.png": class_ids, "batch/run.json": {"camera": "front"}}
    files |= {"model/run.json": {"version": 1, "recipe": {}}, "model/preview.png": None, "credit.txt": "me"}
    monkeypatch.chdir(write_files(files | {"depth/a.npy": b"", "depth/b.npy": b"", "sketches/a.png": class_ids}))
    report = inspect_dataset(Folder("."))
    assert [(Path(s.image), [*map(Path, s.label_files)], s.captions) for s in report.samples] == [
        (Path("batch/b.jpg"), [Path("batch/b_mask.png")], ("a dog and sky",)),
        (Path("images/a.jpg"), [Path("masks/a.png"), Path("images/a.txt")], ("a good dog",)),
    ]
    expected = ["batch/run.json", "depth/a.npy", "depth/b.npy", "model", "sketches/a.png"]
    assert ([*map(Path, report.ignored)], report.problems) == ([*map(Path, expected)], [])
    lines = [line.strip().replace("\\", "/") for line in report.format_lines()]
    assert {"masks/a.png", '"a good dog"', "depth/a.npy and 1 more like it"} <= set(lines)


def test_labels_that_a_scene_overrides_are_listed_as_ignored(write_files, class_ids, coco):
    root = write_files({"a.jpg": None, "masks/a.png": class_ids, "classes.txt": "sky\ndog"})
    Scene.from_label_map(root / "masks/a.png", root / "classes.txt", coco).save(root / "scenes/a.png")
    data = Folder(root)
    assert (data.list_label_files(0), data.ignored_files) == ([str(root / "scenes/a.png")], [str(root / "masks/a.png")])


def test_unsupported_formats_are_problems(write_files, class_ids):
    files = {"a.jpg": None, "b.HEIC": b"", "c.heic": b"", "metadata.parquet": b"", "metadata.csv": "file_name,iso\na,1"}
    with pytest.raises(MissingLabelsError):  # so `train` still pseudo-labels the photos
        Folder(write_files(files))
    with pytest.warns(ScenewrightWarning, match=r"b\.HEIC and 1 more.*metadata\.parquet"):
        assert Folder(write_files({"masks/a.png": class_ids, "classes.txt": "sky\ndog"})).ignored_files == []


def test_json_report_has_every_sample(run_cli, write_files, class_ids):
    files = {f"set/{index}.jpg": None for index in range(20)} | {"set/classes.txt": "sky\ndog"}
    root = write_files(files | {f"set/masks/{index}.png": class_ids for index in range(20)})
    _, output, _ = run_cli("data", "inspect", str(root / "set"), "--json", "-o", str(root / "sheet.png"))
    samples = json.loads(output[0])["samples"]
    assert {Path(sample["image"]).stem: Path(sample["label_files"][0]).stem for sample in samples} == {
        str(index): str(index) for index in range(20)
    }
