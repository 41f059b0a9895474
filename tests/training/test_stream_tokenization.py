"""Training on shards that have no index."""

import io
import tarfile

import numpy as np
import pytest
from PIL import Image

from scenewright import ScenewrightWarning
from scenewright.data.folder import Folder
from scenewright.data.streaming import ShardStream
from scenewright.models.model_directory import read_config
from scenewright.training.image_digests import read_training_digests
from scenewright.training.pipeline import train
from scenewright.training.token_cache import TokenDataset


def write_shard(path, seed, mask_values):
    rng = np.random.default_rng(seed)
    with tarfile.open(path, "w") as shard:
        for index, value in enumerate(mask_values):
            members = {"image.png": rng.integers(256, size=(32, 32, 3)), "mask.png": np.full((32, 32), value)}
            for extension, values in members.items():
                Image.fromarray(values.astype(np.uint8)).save(content := io.BytesIO(), "PNG")
                (member := tarfile.TarInfo(f"{index}.{extension}")).size = content.tell()
                shard.addfile(member, io.BytesIO(content.getvalue()))


@pytest.mark.filterwarnings("ignore::scenewright.ScenewrightWarning")
def test_each_shard_is_streamed_once_and_an_interrupted_run_resumes_exactly(tmp_path, monkeypatch):
    (root := tmp_path / "data").mkdir()
    (root / "classes.txt").write_text("sky\ngrass\ndog")
    for index, mask_values in enumerate([[0, 1], [0, 2], [1, 9, 0], [9]]):  # 9 is invalid
        write_shard(root / f"set-{index}.tar", index, mask_values)
    data, options = Folder(root, indexed_shards=1), {"preset": "tiny", "steps": 2, "stages": ["transformer"]}
    with pytest.warns(ScenewrightWarning) as caught:
        expected = train(data, tmp_path / "expected", **options)
    messages = " ".join(str(warning.message) for warning in caught)
    assert "had 2 problems" in messages and "unlabeled: dog" in messages
    assert read_training_digests(expected).tolist() == sorted(Folder(root).read_image_digests())
    assert len(TokenDataset(sorted(expected.glob("training/streamed/*.safetensors")))) == 4
    assert read_config(expected).history[0].training_size == 6

    opened, iterate_samples = [], ShardStream.iterate_samples

    def interrupt_second_shard(stream, index, problems):
        opened.append(index)
        if opened == [0, 1]:
            raise KeyboardInterrupt
        return iterate_samples(stream, index, problems)

    monkeypatch.setattr(ShardStream, "iterate_samples", interrupt_second_shard)
    with pytest.raises(KeyboardInterrupt):
        train(data, tmp_path / "resumed", **options)
    resumed = train(data, tmp_path / "resumed", **options)
    assert opened == [0, 1, 1, 2]
    assert (resumed / "transformer.safetensors").read_bytes() == (expected / "transformer.safetensors").read_bytes()
