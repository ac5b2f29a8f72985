"""Random work over a disk that fails. After each cut the record is opened again, and compared with a model.

What is promised is all that was committed: its checkpoints within the budget, and its saved variables.
"""

import contextlib
import errno
import itertools
import os
import shutil
from pathlib import Path
from random import Random
from unittest import mock

import pytest
from failing_disk import FailingDisk

from guest.supervisor.core.errors import Refusal
from recorded import Recorded
from support import scratch

CUTS, SEED = int(os.environ.get("CUTS", 400)), int(os.environ.get("SEED", 1))
SIZES = [1, 30, 30, 3000, 70_000]
FIXTURES = Path(__file__).parents[2] / "fixtures"


class Model:
    """Its lists are by the length of the disk's log at the time."""

    def __init__(self):
        self.before, self.variables = {}, {0: set()}
        self.workspaces, self.promises = [(0, {})], [(0, 0, 0)]
        self.floors = [(0, 1)]

    def at(self, rows, cut):
        return [row for row in rows if row[0] <= cut][-1][1:]


def work(disk, volume, random, calls):
    model, session, known, contents = Model(), Recorded(volume), {}, [b"first"]
    for _ in range(calls):
        contents += [random.randbytes(random.choice(SIZES)) for _ in range(6)]
        names = random.sample("abcdefgh", random.choice([0, 1, 2, 7]))
        files = {name: random.choice([None, *contents[-9:], random.choice(contents)]) for name in names}
        model.before[session.calls.last_number + 1], began = known, len(disk.log)
        number = session.run(files)
        paths = session.workspace.iterdir()
        model.workspaces.append((began, {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in paths}))
        if not any(notice.startswith("No checkpoint") for notice in session.recorder.take_notices()):
            known = session.files()
        session.calls.describe(f"story-{number}", {"time": 0, "status": "ok"}, {"stdout": "x" * random.choice(SIZES)})
        with contextlib.suppress(OSError):
            if random.random() < 0.5:
                model.variables[number] = set(random.sample(contents[-9:], 2))
                session.save(model.variables[number])
                session.snapshots.trim(random.choice([0, 100_000]))
            if random.random() < 0.3:
                session.journal.trim(random.choice([0, 20_000, 200_000]))
        model.floors.append((began, session.journal.floor))
        ending = random.choice(["nothing", "commit", "commit", "restart"])
        if ending != "nothing":
            with_retry(session.stop if ending == "restart" else session.database.commit)
            model.promises.append((len(disk.log), number, session.states.latest["after"]))
        if ending == "restart" and known == session.files():
            session = with_retry(lambda: Recorded(volume))
            with contextlib.suppress(OSError):
                session.journal.remove_unneeded()
    with_retry(session.stop)
    model.promises.append((len(disk.log), session.calls.last_number, session.states.latest["after"]))
    return model


def with_retry(action):
    """One failure may show, as an error. The next try must work."""
    try:
        return action()
    except OSError:
        return action()


@contextlib.contextmanager
def reopened(image, workspace):
    with scratch() as volume, mock.patch("os.fsync"):
        for name, content in image.items():
            (volume / name).mkdir(exist_ok=True) if content is None else (volume / name).write_bytes(content)
        (volume / "workspace").mkdir()
        for name, (content, time) in workspace.items():
            (volume / "workspace" / name).parent.mkdir(parents=True, exist_ok=True)
            (volume / "workspace" / name).write_bytes(content)
            os.utime(volume / "workspace" / name, ns=(time, time))
        yield Recorded(volume)


def check(disk, model, cut, random):
    (workspace,), (number, saved_after) = model.at(model.workspaces, cut), model.at(model.promises, cut)
    files = {name: content for name, (content, _) in workspace.items()}
    with reopened(disk.image(cut, random), workspace) as session:
        session.journal.remove_unneeded()
        session.database.commit()
        assert session.files() == files
        survived = [row["number"] for row in session.calls.find("kind NOT NULL")]
        if number:
            assert set(survived) >= set(range(model.at(model.floors, cut)[0], number + 1))
            assert session.journal.floor <= model.at(model.floors, cut)[0]
            assert session.recorder.take_notices() == []
        for each in set(survived) & set(session.checkpoints()):
            assert session.files_before(each) == model.before[each]
        assert session.states.latest["after"] >= saved_after
        for state in session.states.all:
            assert session.saved(state) == model.variables[state["after"]]
        assert session.files_before(session.run(dict.fromkeys(files))) == files


def cut_at_each_write(cuts, **options):
    for seed in itertools.count(SEED * 1000):
        with scratch() as volume, FailingDisk(volume, **options).in_use() as disk:
            model = work(disk, volume, random := Random(seed), calls=8)
        for cut in range(disk.begins, len(disk.log) + 1):
            check(disk, model, cut, random)
            if not (cuts := cuts - 1):
                return


def test_a_power_cut_at_any_write_loses_nothing_that_was_promised():
    cut_at_each_write(CUTS)


@pytest.mark.parametrize("part", ["history/chunks/", "history/packs", "variables/chunks/", "record-wal"])
def test_the_cuts_find_a_sync_that_is_taken_out(part):
    with pytest.raises((AssertionError, Refusal, TypeError)):
        cut_at_each_write(2000, skip_sync=lambda path: part in path)


@pytest.mark.parametrize("error", [errno.EIO, errno.ENOSPC])
def test_one_failed_read_or_write_loses_nothing(error):
    left = CUTS // 4
    for seed in itertools.count(SEED * 1000):
        with scratch() as volume, FailingDisk(volume).in_use() as clean:
            work(clean, volume, Random(seed), calls=5)
        for failing in sorted(Random(seed).sample(range(1, clean.operations + 1), min(left, clean.operations))):
            with scratch() as volume, FailingDisk(volume, fail=(failing, error)).in_use() as disk:
                model = work(disk, volume, random := Random(seed), calls=5)
            check(disk, model, len(disk.log), random)
        if (left := left - clean.operations) <= 0:
            return


def test_the_first_save_lasts_whichever_of_its_steps_has_failed_once():
    def save(volume):
        session = Recorded(volume)
        session.run({})
        with_retry(lambda: session.save({b"value"}))
        with_retry(session.stop)

    with scratch() as volume, FailingDisk(volume).in_use() as clean:
        save(volume)
    for failing in range(1, clean.operations + 1):
        with scratch() as volume, FailingDisk(volume, fail=(failing, errno.EIO)).in_use() as disk:
            save(volume)
        # With this seed, nothing is kept that was not synced.
        with reopened(disk.image(len(disk.log), Random(2)), {}) as session:
            assert session.saved(session.states.latest) == {b"value"}


@pytest.mark.parametrize("sample", ["format-1/volume", "format-3/volume"])
def test_a_cut_during_the_migration_loses_nothing(sample):
    def contents(session):
        states = {number: session.files_before(number) for number in session.checkpoints()}
        return states, session.recorder.baselines.entries, session.states.all

    with scratch() as volume:
        shutil.copytree(FIXTURES / sample, volume, dirs_exist_ok=True)
        paths = [path for path in (volume / "workspace").rglob("*") if path.is_file()]
        workspace = {
            str(path.relative_to(volume / "workspace")): (path.read_bytes(), path.stat().st_mtime_ns) for path in paths
        }
        with FailingDisk(volume).in_use() as disk:
            Recorded(volume).stop()
            Recorded(volume).stop()
        assert not (volume / "history/journal").exists()
    with reopened(disk.image(disk.begins, random := Random(SEED)), workspace) as session:
        expected = contents(session)
    assert len(expected[0]) > 1
    for cut in range(disk.begins, len(disk.log) + 1):
        with reopened(disk.image(cut, random), workspace) as session:
            states, *rest = contents(session)
            assert states.items() >= expected[0].items()
            assert rest == list(expected[1:])
