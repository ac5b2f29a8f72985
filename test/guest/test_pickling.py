"""Saving leans on reference counts and on pickle's C code, so pythons.test.ts runs this on several Pythons."""

import concurrent.futures
import io
import linecache
import multiprocessing.pool
import os
import pickle
import sys
import types
import weakref

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.shared import cpython, sets
from guest.worker.usage import Usage
from guest.worker.variables import plain, references, reuse
from guest.worker.variables.parts import Memory
from guest.worker.variables.pickling import Pickler
from guest.worker.variables.reducing import Notes

CELL = """
import abc, dataclasses, enum, functools
rate = 2
def scaled(n: int, *, plus=0): return n * rate + plus
@functools.lru_cache(9)
def twice(n): return scaled(n)
class Planet(enum.Enum):
    EARTH = (5, 6)
    def __init__(self, mass, radius): self.mass = mass
@dataclasses.dataclass(slots=True)
class Job(abc.ABC):
    tries: int = 3
    def more(self, n: int) -> int: return self.tries + n
"""


def dumped(value, namespace):
    notes = Notes(namespace, Usage(), Memory(None, 0), set())
    own = {id(each): name for name, each in references.by_name(namespace).items()}
    pickler = Pickler(file := io.BytesIO(), notes, references.Constants(set()), own.get)
    return pickler, pickler.dump_whole(value), file.getvalue()


def loaded(follow, data, namespace):
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, name):
            return references.by_name(namespace)[name]

    unpickler = Unpickler(io.BufferedReader(io.BytesIO(data)))
    return next(iter([unpickler.load() for _ in range(1 + follow)]))


def test_only_what_something_else_holds_too_is_shared():
    held, inner = [1], bytearray(2)
    pair = (inner,)
    value = {"alone": [[], {}, ({},)], "held": held, "pair": pair, "text": "shared, but the same as a copy"}
    assert {id(each) for each in dumped(value, {})[0].shared()} == {id(held), id(pair), id(inner)}


def test_a_cells_definitions_come_back_bound_to_the_new_globals(monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", main := types.ModuleType("__main__"))
    old, new = vars(main), {"rate": 10}
    exec(compile(CELL, "<cell 1>", "exec"), old)
    pickler, *saved = dumped([old[name] for name in ("scaled", "twice", "Planet", "Job")], old)
    new["scaled"], twice, planet, job = loaded(*saved, new)
    assert (twice(2), twice.cache_info().maxsize, planet.EARTH.mass) == (20, 9, 5)
    assert (job().more(1), hasattr(job(), "__dict__"), job.__annotations__) == (4, False, {"tries": int})
    assert new["scaled"].__annotations__ == {"n": int}
    assert "<cell 1>" in pickler.notes.code_files


members = st.one_of(st.integers(-3, 200), st.text("ab", max_size=3), st.tuples(st.integers(0, 9)))
steps = st.lists(st.tuples(st.sampled_from(["add", "add", "discard", "pop"]), members), max_size=120)


@given(steps, steps)
def test_a_set_has_background_work_as_the_original_does(before, after):
    def play(target, history):
        for step, member in history:
            if step != "pop" or target:
                getattr(target, step)(*[member][: step != "pop"])
        return list(target)

    play(original := set(), before)
    copy, frozen = loaded(*dumped([original, fixed := frozenset(original)], {})[1:], {})
    assert sets.KNOWN
    assert list(frozen) == list(fixed)
    # -1 and -2 have one hash, and so may change places.
    assert list(map(hash, copy)) == list(map(hash, original))
    if list(copy) == list(original):
        assert play(copy, after) == play(original, after)


@given(st.slices(12), st.sampled_from("BHi"))
def test_a_slice_of_a_buffer_is_one_of_its_copy(part, kind):
    whole = bytearray(range(48))
    view = memoryview(whole).cast(kind)[part]
    new_whole, new_view = loaded(*dumped([whole, view], {})[1:], {})
    for each in (whole, new_whole):
        each[:] = each[::-1]
    assert new_view.tolist() == view.tolist()


def test_a_variable_is_plain_only_if_nothing_else_holds_a_part():
    namespace = {"alone": [{"a": (1, [2])}], "twice": [[]] * 2, "held": [outside := {}], "set": [set()], "atom": 1}
    assert [name for name in namespace if plain.plain_entry(namespace, name)] == ["alone", "atom"]
    assert outside == {}


def test_a_group_is_sealed_only_if_nothing_else_can_reach_it():
    namespace = {name: [[1], {"k": {2}}] for name in ("alone", "whole", "held", "watched")}
    namespace["part"] = namespace["whole"][1]["k"]
    namespace["opaque"] = [io.BytesIO()], iter([])
    outside = namespace["held"][1]["k"], weakref.ref(namespace["watched"][1]["k"])
    entries = [{"name": name, "bytes": 1 << 20, "needs": ["whole"] * (name == "part")} for name in namespace]
    reuse.seal(entries, namespace, set())
    groups = {entry["name"]: entry["group"] for entry in entries if "group" in entry}
    assert groups == {"alone": "alone", "whole": "whole", "part": "whole"}
    assert outside


def test_a_cells_source_reads_back():
    cpython.remember_source(linecache, "<cell 9>", "a\n\nb")
    assert cpython.remembered_source(linecache, "<cell 9>") == "a\n\nb"


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_fork_gets_new_threads_from_an_executor_and_a_refusal_from_a_pool():
    with concurrent.futures.ThreadPoolExecutor(1) as executor, multiprocessing.pool.ThreadPool(1) as pool:
        executor.submit(abs, -1).result()
        if (child := os.fork()) == 0:
            try:
                cpython.disown_pools([executor, pool])
                with pytest.raises(ValueError, match="not running"):
                    pool.map(abs, [1])
                os._exit(executor.submit(abs, -7).result(10))
            finally:
                os._exit(1)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
