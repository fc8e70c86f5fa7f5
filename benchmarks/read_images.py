"""Time and peak memory of reading and encoding a folder of photos, at the usual size and ten times it.

    python benchmarks/read_images.py [--counts 2000 20000] [--features auto pixels]

The photos are 500 x 375 JPEG crops of scikit-learn's two sample images. Each measurement has a fresh process.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

DISTINCT_PHOTOS = 200


def write_photos(folder: Path, count: int) -> None:
    """Beyond the first few hundred, files are hard links: each is still opened and decoded."""
    from sklearn.datasets import load_sample_images

    scenes, rng = load_sample_images().images, np.random.default_rng(0)
    paths = [folder / f"class{n % 2}" / f"{n}.jpg" for n in range(count)]
    for n, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if n < DISTINCT_PHOTOS:
            top, left = rng.integers((52, 140))
            Image.fromarray(scenes[n % 2][top : top + 375, left : left + 500]).save(path, quality=85)
        else:
            os.link(paths[n % DISTINCT_PHOTOS], path)


def peak_megabytes() -> float:
    """This process's own peak, on Linux."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def measure(folder: Path, features: str) -> dict[str, float]:
    """The interpreter's share is the peak after the same work on a few photos, so it includes every import."""
    import densa
    from densa.encoding.image.encoder import ImageEncoder

    ImageEncoder(features=features).fit_transform(densa.read(folder.parent / "few").X)
    interpreter, start = peak_megabytes(), time.perf_counter()
    data = densa.read(folder)
    read = time.perf_counter()
    matrix = ImageEncoder(features=features).fit_transform(data.X)
    encoded = (matrix if isinstance(matrix, np.ndarray) else matrix.data).nbytes / 1e6
    return {
        "read s": read - start,
        "encode s": time.perf_counter() - read,
        "encoded MB": encoded,
        "interpreter MB": interpreter,
        "extra peak / encoded": (peak_megabytes() - interpreter) / encoded,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--counts", type=int, nargs="+", default=[2_000, 20_000])
    parser.add_argument("--features", nargs="+", default=["auto", "pixels"])
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure, arguments.features[0])))
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_photos(Path(scratch, "few"), 40)
        for count in arguments.counts:
            folder = Path(scratch, str(count))
            write_photos(folder, count)
            for features in arguments.features:
                command = [sys.executable, __file__, "--measure", str(folder), "--features", features]
                figures = json.loads(subprocess.check_output(command))
                print(
                    f"{count:,} photos, {features}:", ", ".join(f"{k} {v:.2f}" for k, v in figures.items()), flush=True
                )


if __name__ == "__main__":
    main()
