import errno
import os

import pytest

from toolkit.errors import InputError
from toolkit.io.output import atomic_write, check_writable


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "plot.png").write_text("old")
    return path


def test_the_file_changes_only_at_the_end_and_keeps_its_mode(path):
    path.chmod(0o600)
    with atomic_write(path) as temporary:
        temporary.write_text("new")
        assert (temporary.suffix, path.read_text()) == (".png", "old")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    ("fault", "raised", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), InputError, "plot.png: no space left"),
        (KeyboardInterrupt(), KeyboardInterrupt, None),
    ],
)
def test_a_failure_leaves_the_old_file(path, fault, raised, message):
    with pytest.raises(raised, match=message), atomic_write(path) as temporary:
        temporary.write_text("half")
        raise fault
    assert path.read_text() == "old"
    assert list(path.parent.iterdir()) == [path]


def test_a_link_stays_a_link(path):
    (link := path.with_name("link")).symlink_to(path)
    with atomic_write(link) as temporary:
        temporary.write_text("new")
    assert link.is_symlink()
    assert path.read_text() == "new"


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)  # must not wait for a reader
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(pipe) as temporary:
            temporary.write_text("new")
        assert reader.read() == b"new"
    assert pipe.is_fifo()


def test_checking_names_the_cause_and_leaves_nothing(path):
    check_writable(path)
    check_writable(path.with_name("new.wav"))
    for bad, cause in [
        (path.parent, "it is a folder"),
        (path.parent / "missing/a.wav", "folder does not exist"),
        (path / "a.wav", "folder does not exist"),
        (path.with_name("a" * 300), "too long"),
    ]:
        with pytest.raises(InputError, match=cause):
            check_writable(bad)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_text() == "old"
