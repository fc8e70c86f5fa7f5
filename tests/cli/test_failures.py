"""Bad input, and a world that goes wrong: one plain message, and nothing lost."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

import densa as library

LEFT = ("train", "train.csv", "--target", "left", "--epochs", "1", "--hidden", "4")
DENSA = (sys.executable, "-m", "densa")

MISTAKES = {
    "trian": "Did you mean 'train'?",
    "train": "Missing argument 'DATA'",
    "train train.csv --targte left": "--target",
    "train train.csv": "--target, from: 'customer_id', 'calls'",
    "train train.csv --target gone": "No column named 'gone'",
    "train nothing.csv --json": "nothing.csv",
    "train train.csv --target left --task regression": "finite number",
    "train train.csv --target calls --positive 1": "--positive can't be set for regression",
    "train sample:iris --lr fast": "--lr is 'fast'",
    "train sample:iris --lr nan": "--lr is 'nan'",
    "train sample:iris --hidden 10x0": "--hidden is '10x0'",
    "train sample:iris --hidden 99999x99999": "limit",
    "train sample:iris --activation rleu": "'rleu'",
    "train sample:iris --solver newton": "'newton'",
    "train sample:iris --schedule never": "'never'",
    "train sample:iris --device abacus": "'abacus'",
    "train sample:iris --nesterov": "--momentum",
    "train sample:iris --solver adam --momentum 0.5": "would ignore it",
    "train sample:iris --folds 3 --validation-fraction 0.2": "--validation-fraction for a single hold-out",
    "train sample:iris --positive rose": "'rose'",
    "train sample:iris --size 8": "size",
    "train sample:iris --group nope": "'nope'",
    "train sample:digits --group a": "no named columns",
    "train sample:iris --test train.csv": "'species'",
    "train sample:iris --test-labels x": "--test",
    "train sample:iris --out missing/m.densa": "no folder",
    "train sample:iris --out .": "a folder",
    "train train.csv --target calls --plain --lr 1e6": "epoch",
    "evaluate train.csv test.csv": "not a densa file",
    "evaluate model.densa test.csv --target age": "'age'",
    "predict model.densa test.csv --out p.xlsx": "CSV",
    "info nothing.densa": "nothing.densa",
    "export nothing.densa": "nothing.densa",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_message_and_leaves_no_file(densa, model, line):
    before = set(Path().iterdir())
    assert MISTAKES[line] in densa.refuses(*line.split())
    assert set(Path().iterdir()) == before


def test_an_unset_variable_is_not_the_current_folder(densa):
    assert "empty" in densa.refuses("train", "")


def test_a_default_name_never_replaces_a_file_and_out_does(densa, customers):
    Path("train.densa").write_text("mine")
    Path("train-2.densa").symlink_to("nowhere")
    assert densa.json(*LEFT)["model"] == "train-3.densa"
    assert Path("train.densa").read_text() == "mine"
    densa(*LEFT, "--out", "train.densa")
    assert library.load("train.densa").classes_.tolist() == ["no", "yes"]


def test_a_name_taken_during_training_is_not_replaced_either(densa, customers, monkeypatch):
    claim = Path("train.densa").write_text
    monkeypatch.setattr("densa.workflows.train.fingerprint", lambda keys: str(claim("another run's")))
    assert densa.json(*LEFT)["model"] == "train-2.densa"
    assert Path("train.densa").read_text() == "another run's"


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
@pytest.mark.parametrize(
    ("command", "victim"),
    [
        (LEFT, "train.csv"),
        ((*LEFT, "--test", "test.csv"), "test.csv"),
        (("predict", "model.densa", "train.csv", "test.csv"), "test.csv"),
        (("predict", "model.densa", "test.csv"), "model.densa"),
        (("export", "model.densa"), "model.densa"),
    ],
)
def test_an_output_is_never_an_input(densa, model, command, victim, link):
    content, out = Path(victim).read_bytes(), Path("alias.csv") if link else Path(victim).absolute()
    if link:
        link(out, victim)
    assert "would be lost" in densa.refuses(*command, "--out", out)
    assert Path(victim).read_bytes() == content


def test_an_output_is_never_a_file_inside_an_input_folder(densa, photos):
    assert "would be lost" in densa.refuses("train", photos, "--out", "photos/test/red/0.png")
    densa.train(photos, "--features", "pixels", "--size", "4")
    assert "would be lost" in densa.refuses("predict", "photos.densa", photos, "--out", "photos/test/red/0.png")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda table: table.drop(columns="calls"),
        lambda table: table.assign(calls="many"),
        lambda table: table.assign(left=["a", "b"] * 100),
    ],
)
def test_test_data_that_cannot_be_scored_is_refused_before_training(densa, customers, monkeypatch, spoil):
    spoil(customers()).to_csv("bad.csv", index=False)
    monkeypatch.setattr(library.AutoClassifier, "fit", lambda *_, **__: pytest.fail("training began"))
    assert "Can't score on bad.csv" in densa.refuses(*LEFT, "--test", "bad.csv")


def test_ctrl_c_while_scoring_keeps_both_the_old_model_and_the_new(densa, model, monkeypatch):
    before = Path(model).read_bytes()
    monkeypatch.setattr("densa.workflows.train._scores", Mock(side_effect=KeyboardInterrupt))
    assert "model-2.densa" in densa(*LEFT, "--out", model, status=130).err
    assert Path(model).read_bytes() == before
    assert len(densa.predict("model-2.densa", "test.csv")) == 80


@pytest.mark.parametrize(
    "command", [(*LEFT, "--out", "model.densa"), LEFT, ("predict", "model.densa", "test.csv", "--out", "p.csv")]
)
def test_a_full_disk_changes_nothing(densa, model, monkeypatch, command):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(os, "fsync", fail)
    assert "No space left" in densa.refuses(*command)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("roomy", ["home", "temporary", None])
def test_a_full_disk_at_saving_loses_no_model(densa, customers, monkeypatch, tmp_path, roomy):
    def save(model, path):
        if path.parent.name != roomy:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)
        real_save(model, path)

    for folder in ("home", "temporary"):
        Path(folder).mkdir()
    command, real_save = (*LEFT, "--epochs", "200", "--folds", "2", "--out", "m.densa"), library.AutoClassifier.save
    with monkeypatch.context() as patch:
        for name in ("HOME", "USERPROFILE"):
            patch.setenv(name, str(tmp_path / "home"))
        patch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
        patch.setattr(library.AutoClassifier, "save", save)
        patch.setattr("densa.models.scheduler.CHECKPOINT_SECONDS", 0.0)
        patch.setattr("densa._util.threads.POLL_SECONDS", 0.002)
        message = densa.refuses(*command)
    if roomy:
        (rescued,) = tmp_path.rglob("*.densa")
        assert f"is in {rescued}." in message
        assert len(densa.predict(rescued, "test.csv")) == 80
    else:
        assert "go on from m.densa.checkpoint" in message
        assert "Resuming" in densa(*command, "--resume").err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_a_stopped_prediction_leaves_no_copy_of_its_input(model, tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    before, environment = set(tmp_path.rglob("*")), os.environ | {"TMPDIR": str(temporary)}
    command = [*DENSA, "predict", model, "-", "--out", "p.csv"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as child:
        child.stdin.write(Path("train.csv").read_bytes() * 100)  # more than a pipe holds, so the copy is under way
        child.terminate()
    assert (child.returncode, set(tmp_path.rglob("*"))) == (143, before)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_standard_output_is_one_message():
    with Path("/dev/full").open("w") as full:
        ended = subprocess.run([*DENSA, "--help"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr.count("\n")) == (2, 1)
    assert "No space left" in ended.stderr


def test_a_closed_pipe_ends_quietly(model, customers):
    customers(20_000).to_csv("long.csv", index=False)
    with subprocess.Popen(
        [*DENSA, "predict", model, "long.csv"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as child:
        assert child.stdout.readline().startswith(b"customer_id,")
        child.stdout.close()
        assert b"Error" not in child.stderr.read()
    assert child.returncode == 141


# The child shortens the minute between checkpoints, so that the first one shows that training is under way.
# It also restores Ctrl-C, which a shell turns off for tests that run in the background.
EAGER = """
import signal
from densa.models import scheduler
signal.signal(signal.SIGINT, signal.default_int_handler)
scheduler.CHECKPOINT_SECONDS = 0.01
import densa.__main__
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_then_resume_gives_the_bits_of_an_uninterrupted_run(densa, customers, number):
    customers(2000).to_csv("long.csv", index=False)
    command = ("train", "long.csv", "--target", "left", "--hidden", "64x64", "--epochs", "500", "--folds", "2")
    Path("long.densa").write_text("an earlier model")
    with subprocess.Popen([sys.executable, "-c", EAGER, *command], stderr=subprocess.PIPE, text=True) as child:
        while not Path("long-2.densa.checkpoint").exists() and child.poll() is None:
            time.sleep(0.01)
        child.send_signal(number)
        message = child.stderr.read()
    assert child.returncode == 128 + number
    assert "Progress is in long-2.densa.checkpoint" in message
    assert "Traceback" not in message
    assert Path("long.densa").read_text() == "an earlier model"

    assert "Add --resume" in densa.refuses(*command, "--out", "long-2.densa")
    assert "different --lr" in densa.refuses(*command, "--resume", "--lr", "0.5")
    whole = densa.json(*command)
    assert "Resuming from long-2.densa.checkpoint" in densa(*command, "--resume").err
    assert (whole["model"], list(Path().glob("*.checkpoint"))) == ("long-3.densa", [])
    for resumed, network in zip(*(library.load(f"long-{n}.densa").networks_ for n in (2, 3)), strict=True):
        assert all(map(np.array_equal, resumed.coefs_, network.coefs_))


def test_resume_with_no_checkpoint_starts_from_the_beginning(densa, customers):
    assert "starts from the beginning" in densa(*LEFT, "--resume").err


@pytest.mark.parametrize(
    "command",
    [
        ("train", "train.csv", "--target", "left"),
        ("sweep", "train.csv", "--target", "left", "--grid", "lr=0.1"),
        ("tune", "train.csv", "--target", "left", "--time-limit", "1"),
        ("export", "model.densa"),
    ],
)
def test_a_model_never_replaces_a_table(densa, model, command):
    content = Path("test.csv").read_bytes()
    assert "would mislead" in densa.refuses(*command, "--out", "test.csv")
    assert Path("test.csv").read_bytes() == content


def test_a_target_of_dates_in_a_csv_file_is_refused_as_in_a_workbook(densa, customers):
    customers().assign(left=np.datetime64("2024-01-01") + np.arange(200)).to_csv("train.csv", index=False)
    assert "holds dates" in densa.refuses("train", "train.csv", "--target", "left")
