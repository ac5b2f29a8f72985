"""On a real folder, with the kernel's own inotify."""

import contextlib
import os
import shutil
import stat

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.files import tree
from guest.supervisor.files.disk import Disk
from guest.supervisor.files.entry import FILE, FOLDER, LINK, PIPE, chunks
from guest.supervisor.history.changes import summary
from guest.supervisor.history.recorder import Recorder
from recorded import StillLoop, config_with
from support import closers, finish, scratch

MB = 1 << 20
paths = st.lists(st.sampled_from(["a", "b", "\udce9"]), min_size=1, max_size=3).map("/".join)
operations = st.one_of(
    st.tuples(st.just("write"), paths, st.sampled_from([b"", b"one", b"two"])),
    st.tuples(st.sampled_from(["mkdir", "remove", "mkfifo", "chmod", "fill", "grow"]), paths, st.none()),
    st.tuples(st.sampled_from(["rename", "symlink", "link"]), paths, paths),
)


class Workspace:
    """A new one on the same folder is a restart."""

    def __init__(self, folder):
        self.root, self.loop = folder / "workspace", StillLoop()
        self.root.mkdir(exist_ok=True)
        disk = Disk(self.loop, config_with(), str(self.root))
        recorder = Recorder(self.loop, config_with(), disk, str(folder), str(self.root))
        self.journal, self.scanner = recorder.journal, recorder.scanner
        closers.append(self.journal.database.disconnect)
        self.at_start = self.scan(everything=True)

    def scan(self, everything=False, thorough=False, defer=False):
        scanning = self.scanner.scan(everything=everything, code_ran=False, thorough=thorough, defer=defer)
        changes = self.listed = finish(self.loop, scanning)
        if self.scanner.backlog.paths:
            changes = finish(self.loop, self.scanner.read_backlog())
        if changes:
            self.journal.record("", changes)
        self.journal.database.commit()
        self.journal.database.disconnect()
        self.scanner.accept(changes)
        return changes

    def known(self):
        def content(entry):
            if entry.kind != FILE:
                return entry.content
            return b"".join(self.journal.store.read(name) for name, _ in chunks(entry))

        return {path: (entry.kind, entry.mode, content(entry)) for path, entry in self.journal.state.items()}

    def real(self):
        found = {}
        for folder, folders, files in os.walk(self.root):
            for path in (self.root / folder / name for name in folders + files):
                mode = stat.S_IMODE(path.lstat().st_mode)
                if path.is_symlink():
                    entry = LINK, 0, os.readlink(path)
                elif path.is_file():
                    entry = FILE, mode, path.read_bytes()
                else:
                    entry = FOLDER if path.is_dir() else PIPE, mode, ""
                found[str(path.relative_to(self.root))] = entry
        return found

    def apply(self, operation, name, argument):
        """One that makes no sense here, such as a write below a file, does nothing."""
        path = self.root / name
        with contextlib.suppress(OSError):
            if operation in ("write", "mkdir", "mkfifo", "symlink"):
                path.parent.mkdir(parents=True, exist_ok=True)
            if operation == "write" and not path.is_fifo():
                path.write_bytes(argument)
            elif operation == "mkdir":
                path.mkdir()
            elif operation == "mkfifo":
                os.mkfifo(path)
            elif operation == "symlink":
                path.symlink_to(argument)
            elif operation == "link":
                os.link(self.root / argument, path, follow_symlinks=False)
            elif operation == "fill":
                path.mkdir(exist_ok=True)
                for number in range(20):
                    (path / str(number)).write_bytes(os.urandom(4))
            elif operation == "grow" and not path.is_fifo():
                path.write_bytes(os.urandom(2) + bytes(MB))
            elif operation == "chmod":
                path.chmod(path.stat().st_mode ^ 0o011)
            elif operation == "rename":
                path.rename(self.root / argument)
            elif operation == "remove":
                shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()


@given(st.lists(st.lists(operations, max_size=6), min_size=1, max_size=5), st.booleans())
def test_events_alone_keep_the_known_state_equal_to_the_folder(calls, defer):
    with scratch() as folder:
        workspace = Workspace(folder)
        for call in calls:
            before = workspace.real()
            for operation in call:
                workspace.apply(*operation)
            changes, after = workspace.scan(defer=defer), workspace.real()
            assert workspace.known() == after
            assert changes.keys() == {path for path in before | after if before.get(path) != after.get(path)}
            assert summary(workspace.listed) == summary(changes)
        workspace.journal.database.disconnect()
        assert Workspace(folder).at_start == {}


def test_a_start_finds_what_changed_meanwhile_and_clears_partial_files():
    with scratch() as folder:
        root = Workspace(folder).root
        for name in ("stays", "goes", "changes"):
            (root / name).write_text("one")
        Workspace(folder)
        (root / "goes").unlink()
        (root / "changes").write_text("other")
        (root / "empty").mkdir()
        (root / tree.temporary_name()).touch()
        found = summary(Workspace(folder).at_start)
        assert (found["created"], found["modified"], found["deleted"]) == (["empty/"], ["changes"], ["goes"])
        assert sorted(os.listdir(root)) == ["changes", "empty", "stays"]


def test_a_write_that_keeps_size_and_time_is_a_change_and_a_new_time_is_none():
    with scratch() as folder:
        workspace = Workspace(folder)
        file = workspace.root / "file"
        file.write_text("one")
        time = workspace.scan()["file"][1].modified_ns
        file.write_text("two")
        os.utime(file, ns=(time, time))
        assert list(workspace.scan()) == ["file"]
        os.utime(file, (1, 1))
        assert workspace.scan() == {}


def test_a_write_through_a_hard_link_changes_every_name():
    with scratch() as folder:
        workspace = Workspace(folder)
        (workspace.root / "one").write_text("old")
        os.link(workspace.root / "one", workspace.root / "two")
        workspace.scan()
        (workspace.root / "one").write_text("new")
        assert sorted(workspace.scan()) == ["one", "two"]


@pytest.mark.parametrize("way", ["passing", "new/passing", "over"])
def test_a_close_scan_of_a_large_workspace_finds_a_write_through_a_link_that_has_gone(way):
    with scratch() as folder:
        workspace = Workspace(folder)
        for name in (*range(1001), "over"):
            (workspace.root / str(name)).write_text("old")
        workspace.scan()
        link = workspace.root / way
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        os.link(workspace.root / "7", link)
        link.write_text("newer")
        link.unlink()
        assert "7" not in workspace.scan()
        assert list(workspace.scan(thorough=True)) == ["7"]


def test_a_file_is_kept_up_to_the_limit_and_only_listed_above_it():
    with scratch() as folder:
        workspace = Workspace(folder)
        (workspace.root / "fits").write_bytes(bytes(2 * MB))
        (workspace.root / "over").write_bytes(bytes(2 * MB + 1))
        changes = workspace.scan()
        assert [size for _, size in chunks(changes["fits"][1])] == [MB, MB]
        assert (changes["over"][1].content, changes["over"][1].size) == (None, 2 * MB + 1)
        assert len(os.listdir(folder / "history/chunks")) == 1


def test_the_products_own_folder_and_what_lies_behind_a_link_are_no_changes():
    with scratch() as folder:
        workspace = Workspace(folder)
        for each in (workspace.root / ".pymcp", folder / "outside"):
            each.mkdir()
            (each / "file").touch()
        (workspace.root / "link").symlink_to(folder / "outside")
        assert list(workspace.scan(everything=True)) == ["link"]
