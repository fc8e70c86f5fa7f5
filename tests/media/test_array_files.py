import gzip
import struct

import h5py
import numpy as np
import pytest

import densa
from densa.errors import InputError

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 5, 7, 3), dtype=np.uint8)
LABELS = np.array([0, 1, 1, 0, 1, 0])


def idx(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def store(path, **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


@pytest.mark.parametrize(("ending", "pack"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_an_idx_folder(tmp_path, ending, pack):
    for part, rows in (("train", slice(4)), ("t10k", slice(4, 6))):
        (tmp_path / f"{part}-images-idx3-ubyte{ending}").write_bytes(pack(idx(IMAGES[rows, ..., 0])))
        (tmp_path / f"{part}-labels.idx1-ubyte{ending}").write_bytes(pack(idx(LABELS[rows].astype(">i4"), 0x0C)))
    data = densa.read(tmp_path)
    np.testing.assert_array_equal(np.concatenate([data.X, data.test.X]), IMAGES[..., 0])
    np.testing.assert_array_equal(np.concatenate([data.y, data.test.y]), LABELS)
    assert densa.read(tmp_path / f"t10k-images-idx3-ubyte{ending}").y.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "not a whole IDX"),
        (b"<html>", "does not start as one"),
        (idx(IMAGES)[:-1], "size does not match"),
        (idx(IMAGES) + b"\0", "size does not match"),
        (gzip.compress(idx(IMAGES))[:-30], "not a whole IDX"),
        (struct.pack(">HBB3I", 0, 8, 3, *[2**32 - 1] * 3), "limit"),
        (idx(IMAGES[:5]), "5 images"),
    ],
    ids=range(7),
)
def test_a_bad_idx_file_names_the_cause(tmp_path, content, cause):
    (tmp_path / "train-images-idx3-ubyte").write_bytes(content)
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS.astype(np.uint8)))
    with pytest.raises(InputError, match=cause):
        densa.read(tmp_path)


def test_one_hdf5_file_with_both_parts(tmp_path):
    X, y = IMAGES.astype(float), LABELS[None]
    path = store(
        tmp_path / "a.h5", train_inputs=X[:4], train_targets=y[:, :4], test_inputs=X[4:], test_targets=y[0, 4:]
    )
    data = densa.read(path)
    assert (data.kind, data.y.tolist(), data.test.y.tolist()) == ("image", [0, 1, 1, 0], [1, 0])
    np.testing.assert_array_equal(data.test.X, X[4:])


def test_two_hdf5_files_with_class_names(tmp_path):
    classes = np.array([b"non-cat", b"cat"])
    store(tmp_path / "train.h5", train_set_x=IMAGES[:4], train_set_y=LABELS[:4], list_classes=classes)
    store(tmp_path / "test.h5", test_set_x=IMAGES[4:], test_set_y=LABELS[4:], list_classes=classes)
    data = densa.read(tmp_path)
    assert (data.y.tolist(), data.test.y.tolist()) == (["non-cat", "cat", "cat", "non-cat"], ["cat", "non-cat"])
    alone = densa.read(tmp_path / "test.h5")
    assert (alone.y.tolist(), alone.test) == (["cat", "non-cat"], None)


def test_keys_name_other_arrays(tmp_path):
    path = store(tmp_path / "a.hdf5", **{"run/scans": IMAGES, "run/grade": np.eye(2)[LABELS]})
    with pytest.raises(InputError, match=r"x_key.*run/scans \(6, 5, 7, 3\)"):
        densa.read(path)
    with pytest.raises(InputError, match="no array named 'scan'"):
        densa.read(path, x_key="scan")
    assert densa.read(path, x_key="/run/scans", y_key="run/grade").y.tolist() == LABELS.tolist()
    assert densa.read(path, x_key="run/scans", labelled=False).y is None


def test_flat_rows_are_a_table_and_file_names_are_not_classes(tmp_path):
    data = densa.read(store(tmp_path / "a.h5", X=IMAGES[:, 0, :, 0], y=LABELS, names=list("abcdef")))
    assert (data.kind, data.y.tolist()) == ("table", LABELS.tolist())


def test_bad_hdf5_files_name_the_cause(tmp_path):
    with pytest.raises(InputError, match="6 rows, but y has shape"):
        densa.read(store(tmp_path / "a.h5", x=IMAGES, y=LABELS[:5]))
    with h5py.File(tmp_path / "b.h5", "w") as file:
        file.create_dataset("x", (10**7, 1000, 1000), "u1", chunks=(1, 100, 100))
    with pytest.raises(InputError, match="limit"):
        densa.read(tmp_path / "b.h5", labelled=False)
    (tmp_path / "c.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:900])
    with pytest.raises(InputError, match="not a whole HDF5"):
        densa.read(tmp_path / "c.h5")


def test_the_published_files(data_dir):
    cats = densa.read(data_dir / "catvnoncat")
    assert (cats.X.shape, len(cats.test), (cats.test.y == "cat").mean()) == ((209, 64, 64, 3), 50, 0.66)
    digits = densa.read(data_dir / "mnist" / "t10k-images-idx3-ubyte.gz")
    assert (digits.X.shape, digits.y[:5].tolist()) == ((10_000, 28, 28), [7, 2, 1, 0, 4])
