import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def photo():
    """A smooth colour picture, 24 high and 32 wide, that looks different under every turn and flip."""
    coarse = np.random.default_rng(0).integers(0, 256, (3, 4, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((32, 24), Image.Resampling.BICUBIC))


@pytest.fixture
def tree(tmp_path, photo):
    """Makes files under a fresh folder: a picture for an image name, and otherwise the name as text."""

    def make(*names):
        for name in names:
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix.lower() in (".png", ".jpg"):
                Image.fromarray(photo).save(path)
            else:
                path.write_text(name, encoding="utf-8")
        return tmp_path

    return make
