import numpy as np
import pytest
from PIL import Image

from scenewright import ScenewrightError, ScenewrightWarning
from scenewright.data.export import export_dataset
from scenewright.data.folder import Folder
from scenewright.data.storybook.world import Storybook


@pytest.fixture
def root(art, tmp_path):
    export_dataset(Storybook(5, art=art), tmp_path)
    return tmp_path


def test_export_round_trip(root, storybook_dataset):
    data = Folder(root)
    assert len(data) == len(list((root / "sketches").iterdir())) == 5
    assert (data[4].image.tobytes(), data[4].captions) == (
        storybook_dataset[4].image.tobytes(),
        storybook_dataset[4].captions,
    )
    assert all(map(np.array_equal, data[4].layers, storybook_dataset[4].layers, strict=True))
    assert data[4].attributes == storybook_dataset[4].attributes != {}


def test_invalid_samples_are_skipped_and_reported_on_opening(root):
    (root / "images/000000.png").write_bytes(b"broken")
    (root / "scenes/000001.png").unlink()
    Image.new("RGB", (9, 9)).save(root / "images/000002.png")
    (root / "images/000003.png").rename(root / "images/000003.PNG")
    (root / "images/Thumbs.db").touch()
    with pytest.warns(ScenewrightWarning, match="skipped 3 of 5.*000000.*000001.*000002"):
        assert len(Folder(root)) == 2


def test_captions_with_bom_and_crlf(root):
    (root / "captions/000000.txt").write_bytes("a dog\r\n\r\nun café \r\n".encode("utf-8-sig"))
    assert Folder(root)[0].captions == ("a dog", "un café")


def test_export_refuses_a_nonempty_directory(root, storybook_dataset):
    with pytest.raises(ScenewrightError, match="other files"):
        export_dataset(storybook_dataset, root)
