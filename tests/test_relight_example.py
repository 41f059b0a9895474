import runpy
from pathlib import Path

import numpy as np
from PIL import Image

from scenewright.data.folder import Folder

write_relit_shard = runpy.run_path(str(Path(__file__).parents[1] / "examples/relight.py"))["write_relit_shard"]


def test_relit_shard_keeps_the_masks_and_changes_the_light_and_the_captions(tmp_path):
    class_names, mask = ["sky", "sea", "grass", "tree"], np.repeat(np.uint8([0, 2]), 32 * 64).reshape(64, 64)
    (tmp_path / "names.txt").write_text("\n".join(class_names))
    for name in ("images", "masks", "captions"):
        (tmp_path / "day" / name).mkdir(parents=True)
    Image.fromarray(np.uint8([(120, 170, 240), (0, 0, 0), (70, 160, 50)])[mask]).save(tmp_path / "day/images/a.png")
    Image.fromarray(mask).save(tmp_path / "day/masks/a.png")
    (tmp_path / "day/captions/a.txt").write_text("a meadow\ngreen grass\na meadow on a sunny day\n")
    data = Folder(tmp_path / "day", classes=tmp_path / "names.txt")

    write_relit_shard(data, class_names, str(tmp_path / "relit.tar"), 4)

    relit = Folder(tmp_path / "relit.tar", classes=tmp_path / "names.txt")
    night, fog, autumn, sunny = samples = [relit[index] for index in range(4)]
    expected_words = ["night"], ["fog", "mist"], ["autumn", "fall"], ["sun", "noon", "day"]
    for sample, words in zip(samples, expected_words, strict=True):
        (caption,) = sample.captions
        assert caption.startswith("a meadow ")
        assert any(word in caption for word in words)
        assert np.array_equal(sample.layers.labels, data[0].layers.labels)
    assert np.asarray(night.image.convert("L")).mean() < 70
    assert np.asarray(sunny.image.convert("L")).mean() > 120
    assert np.ptp(fog.image.getpixel((32, 8))) < 20
    assert autumn.image.getpixel((32, 8)) == (120, 170, 240)
    red, green, blue = autumn.image.getpixel((32, 56))
    assert red > green > blue
