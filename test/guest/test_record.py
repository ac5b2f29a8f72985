import errno
import hashlib
import os
import sqlite3
from unittest import mock

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.core.errors import Refusal
from recorded import Recorded
from support import scratch

# Each step gives some paths new content, or deletes them. Few contents, so that versions share chunks.
contents = st.none() | st.sampled_from([b"", b"one", b"two" * 400, b"three" * 900, b"large" * 20_000, b"4", b"5"])
paths = st.sampled_from(["a", "b", "c", "d", "é\n", "\udce9"])
steps = st.lists(st.dictionaries(paths, contents, min_size=1), min_size=1, max_size=8)


def filled(folder, history, **settings):
    session = Recorded(folder, **settings)
    for step in history:
        session.run(step)
        session.database.commit()
    return session


def files_after(history):
    merged = {path: content for step in history for path, content in step.items()}
    return {path: content for path, content in merged.items() if content is not None}


def stored_files(folder):
    return {path for path in folder.glob("*/*/*") if path.parts[-3] != "workspace"}


@given(steps)
def test_calls_count_from_one_and_every_earlier_state_reads_back_after_a_restart(history):
    with scratch() as folder:
        filled(folder, history).stop()
        again = Recorded(folder)
        assert list(again.checkpoints()) == list(range(1, len(history) + 1))
        for number in again.checkpoints():
            assert again.files_before(number) == files_after(history[: number - 1])
        assert again.recorder.take_notices() == []


@given(steps, st.integers(0, 300_000))
def test_trimming_meets_the_budget_and_keeps_just_the_chunks_that_are_needed(history, budget):
    with scratch() as folder:
        session = filled(folder, history)
        session.journal.trim(budget)
        assert session.journal.measure() <= budget or session.journal.floor == (
            session.journal.last_call() or len(history)
        )
        session.stop()
        again = Recorded(folder)
        states = [files_after(history[: number - 1]) for number in [*again.checkpoints(), len(history) + 1]]
        assert [again.files_before(number) for number in again.checkpoints()] == states[:-1]
        needed = {content for state in states for content in state.values() if content}
        assert again.journal.store.names() == {hashlib.sha256(content).hexdigest() for content in needed}


@given(steps, st.data())
def test_damage_to_any_file_of_the_volume_deletes_nothing_and_no_checkpoint_is_wrong(history, data):
    with scratch() as folder:
        session = filled(folder, history)
        session.save([b"variables"])
        session.database.commit()
        log = (folder / "history/record-wal").read_bytes(), (folder / "history/record").read_bytes()
        session.stop()
        if data.draw(st.booleans(), "ended by a crash"):
            (folder / "history/record-wal").write_bytes(log[0])
            (folder / "history/record").write_bytes(log[1])
        own = [path for path in sorted(folder.glob("history/**/*")) if path.is_file()]
        records = [path for path in own if path.name.startswith("record")]
        spoil(data.draw(st.sampled_from(records + own)), data)
        kept = stored_files(folder)
        for _ in range(2):
            again = Recorded(folder)
            assert again.files() == files_after(history)
            for number in again.checkpoints():
                try:
                    assert again.files_before(number) == files_after(history[: number - 1])
                except Refusal as refusal:
                    assert refusal.code == "history_damaged"
            assert again.files_before(again.calls.last_number + 1) == files_after(history)
            assert again.journal.floor == 1 or again.recorder.inbox.waiting["notes"]
            again.stop()
        assert stored_files(folder) >= kept


def spoil(path, data):
    content = bytearray(path.read_bytes())
    start = data.draw(st.integers(0, len(content)), "from")
    length = data.draw(st.sampled_from([1, 512, 4096, 1 << 20]), "zeros")
    content[start : start + length] = bytes(len(content[start : start + length]))
    path.write_bytes(data.draw(st.sampled_from([content, content, b"", content[:start]]), "left"))


def test_code_and_output_that_were_kept_go_once_keeping_is_turned_off():
    with scratch() as folder:
        session = filled(folder, [{"private-name": None}])
        session.calls.describe("shell", {"time": 0, "status": "ok"}, {"stdout": "private-output"})
        session.stop()
        assert (folder / "history/record").read_bytes().count(b"private-") == 2
        filled(folder, [{}], keep_variables=False).stop()
        assert b"private-" not in (folder / "history/record").read_bytes()


def test_output_counts_against_the_budget():
    with scratch() as folder:
        session = filled(folder, [{"a": b"one"}], history_mb=4)
        for number in range(1000):
            session.calls.describe(f"read-{number}", {"time": 0, "status": "ok"}, {"stdout": "x" * 10_000})
            session.wait(session.recorder.keep_to_budget())
        session.stop()
        assert (folder / "history/record").stat().st_size < 5 << 20
        assert Recorded(folder).files_before(1) == {}


def test_a_failure_behind_the_answer_is_said_once_and_tried_again():
    with scratch() as folder:
        session = filled(folder, [{"a": b"one"}])
        session.run({"a": b"two"})
        with mock.patch("os.fsync", side_effect=OSError(errno.EIO, "Input/output error")):
            for _ in range(2):
                session.wait(session.database._commit_behind())
        [notice] = session.recorder.take_notices()
        assert "cannot be stored (Input/output error)" in notice
        session.stop()
        assert Recorded(folder).files_before(2) == {"a": b"one"}


def test_a_plain_undo_passes_over_what_only_read():
    with scratch() as folder:
        session = Recorded(folder)
        assert session.journal.last_call() is None
        for step in ({"a": b"1"}, {"a": b"2"}, {}):
            session.run(step)
        assert session.journal.last_call() == 2


def test_an_intent_lasts_until_its_step():
    with scratch() as folder:
        session = Recorded(folder)
        session.journal.intend({"undo": 1})
        assert session.database.value("SELECT value FROM facts WHERE name = 'intents'") == '[{"undo":1}]'
        session.run({"a": b"1"})
        session.stop()
        assert Recorded(folder).journal.intents == []


def test_a_later_format_is_refused_and_left_as_it_is():
    with scratch() as folder:
        filled(folder, [{"a": b"one"}]).stop()
        connection = sqlite3.connect(folder / "history/record")
        connection.execute("PRAGMA user_version = 99")
        connection.close()
        before = (folder / "history/record").read_bytes()
        with pytest.raises(Refusal, match="has format 99"):
            Recorded(folder)
        assert (folder / "history/record").read_bytes() == before


@pytest.mark.parametrize("count", [1, 10])
def test_a_torn_chunk_or_pack_is_stored_again_from_the_live_file(count):
    files = {str(number): b"content %d" % number for number in range(count)}
    with scratch() as folder:
        filled(folder, [files]).stop()
        for path in stored_files(folder):
            os.truncate(path, 3)
        again = Recorded(folder)
        assert again.files_before(again.run(dict.fromkeys(files))) == files


def test_a_damaged_chunk_is_never_given_out():
    with scratch() as folder:
        session = filled(folder, [{"a": b"one"}, {"a": None}])
        next(iter(stored_files(folder))).write_bytes(b"two")
        with pytest.raises(Refusal, match="damaged"):
            session.files_before(2)


def test_no_saved_variable_is_pruned_while_a_manifest_cannot_be_read():
    with scratch() as folder:
        session = filled(folder, [{}])
        session.save([b"a value"])
        session.stop()
        manifest = folder / "variables/chunks" / session.states.latest["snapshot"]
        manifest.rename(folder / "away")
        again = Recorded(folder)
        again.snapshots.trim(0)
        again.database.commit()
        (folder / "away").rename(manifest)
        assert again.saved(again.states.latest) == {b"a value"}


@given(st.lists(st.sets(st.integers(0, 60), max_size=50), min_size=1, max_size=5))
def test_packs_keep_what_is_wanted_across_restarts_and_waste_at_most_half(rounds):
    with scratch() as folder:
        for wanted in rounds:
            session = Recorded(folder)
            files = {str(number): f"{number:>1000}".encode() if number in wanted else None for number in range(61)}
            session.run(files)
            session.run({"last": os.urandom(8)})
            session.journal.trim(0)
            assert session.files_before(session.calls.last_number + 1) == session.files()
            session.stop()
            assert sum(file.stat().st_size for file in stored_files(folder)) <= 2100 * len(wanted) + 200
