import hashlib
import json
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.core.errors import Refusal
from guest.supervisor.core.loop import Loop
from guest.supervisor.history.changes import FILE, PIPE, Entry
from guest.supervisor.history.journal import Journal
from guest.supervisor.history.packs import Packs
from guest.supervisor.history.store import Store, chunks
from support import finish, scratch

LOOP = Loop()
# Each step gives some paths new content, or deletes them. Few contents, so that versions share chunks.
contents = st.none() | st.sampled_from([b"", b"one", b"two" * 400, b"three" * 900])
steps = st.lists(st.dictionaries(st.sampled_from(["a", "b", "é\n"]), contents, min_size=1), min_size=1, max_size=8)


def opened(folder):
    return Journal(f"{folder}/journal", Store(LOOP, f"{folder}/chunks", lambda _: None))


def record(journal, folder, step, call):
    def kept(content):
        (folder / "source").write_bytes(content)
        with open(folder / "source", "rb") as file:
            digests, size = finish(LOOP, journal.store.take(file.fileno(), len(content)))
        return Entry(FILE, 0o644, size, digests, 0)

    changes = {path: (journal.state.get(path), None if new is None else kept(new)) for path, new in step.items()}
    journal.record(f"call {call}", call, changes)


def filled(folder, history):
    journal = opened(folder)
    for call, step in enumerate(history, 1):
        record(journal, folder, step, call)
    return journal


def files_after(history):
    merged = {path: content for step in history for path, content in step.items()}
    return {path: content for path, content in merged.items() if content is not None}


def files_before(journal, index):
    """As undo finds them: the present, with the checkpoints from `index` on read backwards."""
    state = dict(journal.state)
    for point in reversed(journal.checkpoints[index:]):
        state.update({path: before for path, (before, _) in point.changes.items()})
    return {
        path: b"".join(journal.store.read(name) for name, _ in chunks(entry)) for path, entry in state.items() if entry
    }


def snapshot(journal):
    points = [(point.id, point.call, point.changes) for point in journal.checkpoints]
    return journal.state, points, journal.bytes, journal.next_id, journal.intents


@given(steps)
def test_every_earlier_state_can_be_read_back_after_a_restart(history):
    with scratch() as folder:
        journal, again = filled(folder, history), opened(folder)
        assert snapshot(again) == snapshot(journal)
        for index in range(len(history) + 1):
            assert files_before(again, index) == files_after(history[:index])


@given(steps, st.integers(0, 1000))
def test_a_crash_at_any_point_loses_only_the_torn_line(history, thousandths):
    with scratch() as folder:
        filled(folder, history)
        text = (folder / "journal").read_bytes()
        cut = len(text) * thousandths // 1000
        os.truncate(folder / "journal", cut)
        survived = history[: max(0, text[:cut].count(b"\n") - 1)]
        journal = opened(folder)
        assert files_before(journal, len(survived)) == files_after(survived)
        record(journal, folder, {"later": b"one"}, 99)
        assert [point.call for point in opened(folder).checkpoints] == [*range(1, len(survived) + 1), 99]


@given(steps, st.integers(0, 12_000))
def test_trimming_meets_the_budget_and_keeps_just_the_chunks_that_are_needed(history, budget):
    with scratch() as folder:
        journal = filled(folder, history)
        dropped = journal.trim(budget)
        assert [point.call for point in journal.checkpoints] == list(range(dropped + 1, len(history) + 1))
        assert journal.checkpoints
        assert journal.bytes <= budget or len(journal.checkpoints) == 1
        states = [files_after(history[:index]) for index in range(dropped, len(history) + 1)]
        assert [files_before(journal, index) for index in range(len(states))] == states
        needed = {content for state in states for content in state.values() if content}
        assert set(os.listdir(folder / "chunks")) == {hashlib.sha256(content).hexdigest() for content in needed}
        only_history = sum(map(len, needed - set(states[-1].values())))
        assert journal.bytes == only_history + sum(point.overhead for point in journal.checkpoints)
        assert snapshot(opened(folder)) == snapshot(journal)


def test_a_journal_of_mostly_dropped_lines_is_rewritten_to_the_same_effect():
    with scratch() as folder:
        journal = filled(folder, [{"a": b"%d" % number} for number in range(600)])
        assert journal.trim(0) == 599
        assert len((folder / "journal").read_bytes().splitlines()) == 3
        record(journal, folder, {"a": b"last"}, 601)
        again = opened(folder)
        assert snapshot(again) == snapshot(journal)
        assert files_before(again, 0) == {"a": b"598"}


def test_a_plain_undo_goes_to_the_start_of_the_last_call():
    with scratch() as folder:
        journal = opened(folder)
        assert journal.last_call() is None
        for call in (1, 2, None, 2, None):
            journal.record("", call, {})
        assert journal.last_call().id == 2


def test_an_intent_lasts_until_its_checkpoint():
    with scratch() as folder:
        journal = opened(folder)
        journal.intend({"undo": 1})
        assert opened(folder).intents == [{"undo": 1}]
        journal.record("undo", 1, {})
        assert opened(folder).intents == []


def test_the_format_rises_only_with_the_first_pipe():
    def formats():
        lines = map(json.loads, (folder / "journal").read_text().splitlines())
        return [line["format"] for line in lines if "format" in line]

    with scratch() as folder:
        journal = filled(folder, [{"a": b"one"}])
        assert formats() == [1]
        journal.record("", 2, {"pipe": (None, Entry(PIPE, 0o644, 0, "", 0))})
        assert formats() == [1, 2]


def test_a_later_format_is_refused_and_left_as_it_is():
    with scratch() as folder:
        (folder / "journal").write_text('{"format":99,"next_id":1}\n')
        with pytest.raises(Refusal, match="has format 99"):
            opened(folder)
        assert (folder / "journal").read_text() == '{"format":99,"next_id":1}\n'


def test_a_damaged_chunk_is_never_given_out():
    with scratch() as folder:
        journal = filled(folder, [{"a": b"one"}])
        (folder / "chunks" / journal.state["a"].content).write_bytes(b"two")
        with pytest.raises(Refusal, match="damaged"):
            files_before(journal, 1)


@given(st.lists(st.sets(st.integers(0, 60), max_size=50), min_size=1, max_size=5))
def test_packs_keep_what_is_wanted_across_restarts_and_waste_at_most_half(rounds):
    def content(number):
        return f"{number:>1000}".encode()

    with scratch() as folder:
        kept = set()
        for wanted in rounds:
            store = Store(LOOP, f"{folder}/chunks", lambda _: None, Packs(f"{folder}/packs"))
            names = {number: hashlib.sha256(content(number)).hexdigest() for number in range(61)}
            assert all(store.read(names[number]) == content(number) for number in kept)
            store.keep_only(names[number] for number in wanted)
            for number in wanted:
                store.put(names[number], content(number))
            store.flush()
            kept = wanted
            assert sum(file.stat().st_size for file in folder.glob("*/*")) <= 2100 * len(kept)
