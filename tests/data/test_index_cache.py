"""The index is built once, by any number of processes, and follows changes to the files."""

import hashlib
import os
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from PIL import Image

from scenewright import ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.indexing import jobs, plan
from scenewright.data.statistics import DatasetStatistics
from scenewright.data.subsets import Subset


@pytest.fixture
def root(write_files, class_ids, monkeypatch):
    monkeypatch.setattr(plan, "JOB_SIZE", 2)
    files = {f"set/images/{index}.png": class_ids + index for index in range(6)} | {"set/classes.txt": "sky\ndog"}
    return write_files(files | {f"set/masks/{index}.png": class_ids * (index % 2) for index in range(6)}) / "set"


@pytest.fixture
def decode_counts(monkeypatch):
    counts, validate_image = Counter(), jobs.validate_image

    def count_and_validate(file, has_annotations):
        counts[file.name] += 1
        return validate_image(file, has_annotations)

    monkeypatch.setattr(jobs, "validate_image", count_and_validate)
    return counts


def test_second_start_decodes_nothing(root, monkeypatch):
    first = Folder(root)
    expected = DatasetStatistics.from_dataset(Subset(first, len(first), int), torch.device("cpu"))
    digests = b"".join(hashlib.sha256(first[index].image.tobytes()).digest()[:8] for index in range(6))
    (root / "job.log").write_text("step 1")
    monkeypatch.setattr(Image, "open", pytest.fail)
    second = Folder(root)
    assert DatasetStatistics.from_dataset(second, torch.device("cpu")) == expected
    assert second.read_image_digests().tobytes() == digests


@pytest.mark.parametrize("source", [".", "set"], ids=["root", "sibling images"])
@pytest.mark.parametrize("change", ["mask", "image", "class list", "removal"])
def test_changed_file_invalidates_the_index(root, change, source):
    def describe_dataset():
        data = Folder(root / source, root / "classes.txt")
        return len(data), data.get_metadata(0).captions, int(data.read_image_digests()[0])

    masks = root / "masks"
    if source != ".":
        masks = Path(shutil.move(masks, root / "set/masks"))
    before, status = describe_dataset(), (root / "classes.txt").stat()
    if change == "class list":  # the same size and modification time
        (root / "classes.txt").write_text("sea\ndog")
        os.utime(root / "classes.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    elif change == "removal":
        (root / "images/5.png").unlink()
        (masks / "5.png").unlink()
    else:
        directory = masks if change == "mask" else root / "images"
        shutil.copy(directory / "1.png", directory / "0.png")
    after = describe_dataset()
    assert [old != new for old, new in zip(before, after, strict=True)] == [
        change == "removal",
        change in ("mask", "class list"),
        change == "image",
    ]


def test_concurrent_readers_share_the_jobs(root, decode_counts, monkeypatch):
    """The barrier times out unless the three jobs run in three readers at once."""
    barrier, count_chunk = threading.Barrier(3), jobs.count_chunk
    monkeypatch.setattr(jobs, "count_chunk", lambda samples: (barrier.wait(120), count_chunk(samples))[1])
    with ThreadPoolExecutor(3) as pool:
        assert [len(data) for data in pool.map(Folder, [root] * 3)] == [6] * 3
    assert list(decode_counts.values()) == [1] * 6


def test_interrupted_build_keeps_its_finished_jobs(root, decode_counts, monkeypatch):
    count_chunk = jobs.count_chunk

    def interrupt_second_job(samples):
        if len(decode_counts) > 2:
            raise KeyboardInterrupt
        return count_chunk(samples)

    monkeypatch.setattr(jobs, "count_chunk", interrupt_second_job)
    with pytest.raises(KeyboardInterrupt):
        Folder(root)
    monkeypatch.setattr(jobs, "count_chunk", count_chunk)
    assert len(Folder(root)) == 6
    assert [decode_counts[f"{index}.png"] for index in range(6)] == [1, 1, 2, 2, 1, 1]


def test_problems_are_reported_at_every_start(root):
    (root / "images/3.png").write_bytes(b"broken")
    for _ in range(2):
        with pytest.warns(ScenewrightWarning, match=r"skipped 1 of 6.*3\.png"):
            Folder(root)


@pytest.mark.skipif(os.name == "nt", reason="Windows ignores XDG_CACHE_HOME")
def test_unwritable_cache_only_warns(root, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(root / "classes.txt"))
    with pytest.warns(ScenewrightWarning, match="index is not kept"):
        assert len(Folder(root)) == 6
