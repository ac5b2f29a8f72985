import contextlib
import errno
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.core.errors import Refusal
from guest.supervisor.files.guard import PathGuard, is_within, spelt
from support import descriptor_count, scratch

names = st.sampled_from(["folder", "file", "one", "two", "..", ".", "outside", "workspace", "workspace2", "share"])
paths = st.lists(names, min_size=1, max_size=4).map("/".join)
# `@` stands for the scratch folder.
targets = paths | paths.map("@/{}".format) | paths.map("../{}".format)
links = st.dictionaries(st.sampled_from(["one", "two", "folder/one"]), targets)


@contextlib.contextmanager
def guarded(links=None, system_access=False):
    with scratch() as top:
        for name in ("workspace", "workspace/folder", "workspace2", "outside", "share"):
            (top / name).mkdir()
            (top / name / "file").write_text(name)
        for name, target in (links or {}).items():
            (top / "workspace" / name).symlink_to(target.replace("@", str(top)))
        yield top, PathGuard(f"{top}/workspace", [f"{top}/share"], system_access=system_access)


def refusal(action, *args, **options):
    with pytest.raises(Refusal) as caught:
        action(*args, **options)
    return caught.value.code


@given(links, st.lists(paths, min_size=1, max_size=10))
def test_what_is_admitted_is_inside_and_is_what_the_kernel_would_open(links, asked):
    with guarded(links) as (top, guard):
        before = descriptor_count()
        for path in (f"{top}/workspace/{each}" for each in asked):
            with contextlib.suppress(Refusal, OSError), guard.resolve(path) as resolved:
                assert resolved.path == os.path.realpath(path)
                assert resolved.path.removeprefix(f"{top}/").split("/")[0] in ("workspace", "share")
                found = resolved.stat()
                assert os.path.samestat(found, os.lstat(resolved.path)) if found else not os.path.lexists(resolved.path)
        assert descriptor_count() == before


@given(links, paths)
def test_making_parents_makes_nothing_outside_the_workspace(links, path):
    with guarded(links) as (top, guard):
        with contextlib.suppress(Refusal, OSError), guard.resolve(f"{top}/workspace/{path}/new/x", make_parents=True):
            pass
        assert sorted(os.listdir(top)) == ["outside", "share", "workspace", "workspace2"]
        assert [os.listdir(top / name) for name in ("outside", "share", "workspace2")] == [["file"]] * 3


@pytest.mark.parametrize(
    ("target", "content"),
    [("folder/file", b"workspace/folder"), ("../workspace/file", b"workspace"), ("@/share/file", b"share")],
)
def test_a_link_that_stays_inside_is_followed(target, content):
    with guarded({"one": target}) as (top, guard):
        assert guard.read_whole(f"{top}/workspace/one", 100) == content


@pytest.mark.parametrize("target", ["../outside/file", "@/workspace2/file", "..", "../outside/../workspace/file"])
def test_a_link_that_leaves_is_refused_but_can_itself_be_named(target):
    with guarded({"one": target}) as (top, guard):
        assert refusal(guard.resolve, f"{top}/workspace/one") == "path_outside_workspace"
        with guard.resolve(f"{top}/workspace/one", follow=False) as resolved:
            assert resolved.path == f"{top}/workspace/one"


def test_a_link_that_is_swapped_in_afterwards_leads_nowhere():
    with guarded() as (top, guard), guard.resolve(f"{top}/workspace/folder/file") as resolved:
        (top / "workspace/folder").rename(top / "workspace/moved")
        (top / "workspace/folder").symlink_to(top / "outside")
        with open(resolved.open(os.O_RDONLY)) as file:
            assert file.read() == "workspace/folder"
        (top / "workspace/moved/file").unlink()
        (top / "workspace/moved/file").symlink_to(top / "outside/file")
        assert refusal(resolved.open, os.O_RDONLY) == "not_a_file"


def test_a_loop_of_links_ends():
    with guarded({"one": "two", "two": "one"}) as (top, guard), pytest.raises(OSError) as caught:
        guard.resolve(f"{top}/workspace/one")
    assert caught.value.errno == errno.ELOOP


def test_parents_are_made_in_the_workspace_and_not_in_a_share():
    with guarded() as (top, guard):
        with guard.resolve(f"{top}/workspace/a/b/c", make_parents=True):
            assert os.listdir(top / "workspace/a/b") == []
        assert refusal(guard.resolve, f"{top}/share/new", make_parents=True) == "read_only"


def test_only_a_regular_file_within_the_limit_is_read():
    with guarded() as (top, guard):
        os.mkfifo(top / "workspace/pipe")
        codes = [refusal(guard.read_whole, f"{top}/workspace/{name}", 8) for name in ("pipe", "folder", "file")]
        assert codes == ["not_a_file", "is_a_directory", "too_large"]


def test_system_access_admits_all_but_proc():
    with guarded(system_access=True) as (top, guard):
        assert guard.read_whole(f"{top}/outside/file", 100) == b"outside"
        assert refusal(guard.resolve, "/proc/self") == "path_outside_workspace"


@given(st.lists(st.integers(1, 255).filter(lambda byte: byte not in b"/."), min_size=1, max_size=20).map(bytes))
def test_any_name_is_spelt_as_text_that_leads_back_to_it(raw):
    with guarded() as (top, guard):
        (top / "workspace" / os.fsdecode(b"_" + raw)).write_bytes(raw)
        text = spelt(os.fsdecode(b"_" + raw)).encode().decode()
        assert guard.read_whole(f"{top}/workspace/{text}", 100) == raw


def test_within_goes_by_whole_names():
    assert [is_within(path, "/a") for path in ("/a", "/a/b", "/ab", "/")] == [True, True, False, False]
