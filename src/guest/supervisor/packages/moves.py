"""Packages change only by renames, between the environment and a trash that user code cannot enter.

A list of renames is written to the journal before the first is made. Read backwards, it takes back an install that was
interrupted, and it is how undo reverses one that was not. No file is copied, whatever its size.
"""

from __future__ import annotations

import os

from ...shared.layout import ABI, ENVIRONMENT, PACKAGES, SITE
from ...shared.typing_lite import Iterable
from ..core.errors import Refusal
from ..core.users import AsUser
from ..files import tree
from ..history.journal import Journal, Move
from .distributions import Distribution


def removal(going: list[Distribution], staying: Iterable[Distribution], trash: str) -> list[Move]:
    """A package's folder goes in one piece, with its bytecode, unless another package has files in it."""
    with AsUser():
        shared = {_top(path) for each in staying for path in each.files()} if going else set()
        paths = {path if _top(path) in shared else _top(path) for each in going for path in each.files()}
        present = sorted(path for path in paths if os.path.lexists(f"{ENVIRONMENT}/{path}"))
    return [(f"{ABI}/{path}", f"{trash}/{index}") for index, path in enumerate(present)]


def _top(path: str) -> str:
    if not path.startswith(f"{SITE}/") or path.startswith(f"{SITE}/__pycache__/"):
        return path
    return f"{SITE}/{path.removeprefix(f'{SITE}/').partition('/')[0]}"


def plan_install(staged: str, path: str, trash: str, planned: list[Move]) -> None:
    """Adds to `planned` the moves that merge `path` of a staged environment into the session's."""
    source, target = f"{staged}/{path}", f"{ABI}/{path}"
    if os.path.lexists(f"{PACKAGES}/{target}") and not any(moved == target for moved, _ in planned):
        if _is_folder(source) and _is_folder(target):
            for name in sorted(os.listdir(f"{PACKAGES}/{source}")):
                plan_install(staged, f"{path}/{name}", trash, planned)
            return
        planned.append((target, f"{trash}/{len(planned)}"))
    planned.append((source, target))


def _is_folder(path: str) -> bool:
    return os.path.isdir(f"{PACKAGES}/{path}") and not os.path.islink(f"{PACKAGES}/{path}")


def carry_out(moves: list[Move], journal: Journal, *, strict: bool) -> list[Move]:
    """Returns the moves that were made. With `strict`, that is all of them, or none and a refusal."""
    if not moves:
        return []
    journal.intend({"moves": moves})
    done: list[Move] = []
    for source, target in moves:
        if _move(source, target):
            done.append((source, target))
        elif strict:
            take_back(done)
            journal.intend(None)
            raise Refusal("install_failed", f"{target} could not be put in place, so nothing was changed.")
    return done


def take_back(moves: list[Move]) -> None:
    """Safe for moves that were never made: one is reversed only if its target is there and its source is not."""
    for source, target in reversed(moves):
        _move(target, source)


def _move(source: str, target: str) -> bool:
    """By descriptor, since user code may have put links in the environment."""
    folders = [os.open(PACKAGES, tree.FOLDER)]
    try:
        for path in (source, target):
            folders.append(tree.open_folder(folders[0], os.path.dirname(path)))
        old, new = os.path.basename(source), os.path.basename(target)
        if tree.lstat(folders[2], new):
            return False
        os.rename(old, new, src_dir_fd=folders[1], dst_dir_fd=folders[2])
        return True
    except OSError:
        return False
    finally:
        for folder in folders:
            os.close(folder)


def top_level_names(moves: list[Move]) -> set[str]:
    """The modules, and the .pth files, that these moves touch."""
    prefix = f"{ABI}/{SITE}/"
    names = {path.removeprefix(prefix).partition("/")[0] for move in moves for path in move if path.startswith(prefix)}
    return {name if name.endswith(".pth") else name.partition(".")[0] for name in names}


def size_of(distributions: Iterable[Distribution]) -> int:
    """By the packages' own records, which is near enough for the history's budget."""
    sizes = (line.rpartition(",")[2] for each in distributions for line in each.read("RECORD").splitlines())
    return sum(int(size) for size in sizes if size.isascii() and size.isdigit())
