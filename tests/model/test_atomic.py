"""Saving replaces a file all at once, or not at all."""

import os
import signal
import stat
import subprocess
import sys

import pytest

import gpuboost
from tests.model.helpers import KEPT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX limits and permissions")


@pytest.fixture
def model():
    return gpuboost.load(KEPT / "snapboost.zip")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "model.zip").write_bytes(b"old")
    return tmp_path / "model.zip"


def test_a_write_that_runs_out_of_room_leaves_the_old_file_and_nothing_else(model, old):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match=r"model\.zip"):
            model.save(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert {path: path.read_bytes() for path in old.parent.iterdir()} == {old: b"old"}


def test_a_kill_leaves_the_old_file(old):
    program = (
        "import gpuboost, os, sys; os.fsync = lambda _: os.kill(os.getpid(), 9);"
        "gpuboost.load(sys.argv[1]).save(sys.argv[2])"
    )
    run = subprocess.run([sys.executable, "-c", program, KEPT / "lone.zip", old], check=False)
    assert run.returncode == -signal.SIGKILL
    assert old.read_bytes() == b"old"


def test_a_new_file_has_the_usual_permissions_and_an_old_one_keeps_its_own(model, old):
    model.save(str(new := old.with_name("new.zip")))
    assert new.stat().st_mode == old.stat().st_mode
    old.chmod(0o640)
    model.save(old)
    assert stat.S_IMODE(old.stat().st_mode) == 0o640
    assert old.read_bytes() == new.read_bytes()


def test_a_link_stays_a_link(model, old):
    (link := old.with_name("link")).symlink_to(old)
    model.save(link)
    assert link.is_symlink()
    assert gpuboost.load(old).n_iter_ == model.n_iter_


def test_a_path_that_is_no_file_gives_the_systems_error(model, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for path in tmp_path, tmp_path / "pipe", tmp_path / "absent" / "model.zip":
        with pytest.raises(OSError, match=path.name):
            model.save(path)
    with pytest.raises(FileNotFoundError):
        gpuboost.load(tmp_path / "absent")
