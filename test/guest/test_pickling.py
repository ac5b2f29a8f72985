"""Saving leans on reference counts and on pickle's C code, so slow/pythons.test.ts runs this on several Pythons."""

import concurrent.futures
import io
import linecache
import multiprocessing.pool
import os
import pickle

import pytest

from guest.shared import cpython
from guest.worker.variables.pickling import Pickler

CELL = """
import enum, functools
rate = 2
def scaled(n: int, *, plus=0): return n * rate + plus
@functools.lru_cache(9)
def twice(n): return scaled(n)
class Planet(enum.Enum):
    EARTH = (5, 6)
    def __init__(self, mass, radius): self.mass = mass
"""


def dumped(value, namespace):
    pickler = Pickler(file := io.BytesIO(), namespace, {id(namespace): "globals"}.get)
    pickler.dump(value)
    return pickler, file.getvalue()


def test_only_what_something_else_holds_too_is_shared():
    held, inner = [1], {2}
    pair = (inner,)
    value = {"alone": [[], {}, ({},)], "held": held, "pair": pair, "text": "shared, but the same as a copy"}
    pickler, _ = dumped(value, {})
    assert {id(each) for each in pickler.shared()} == {id(held), id(pair), id(inner)}


def test_a_cells_definitions_come_back_bound_to_the_new_globals():
    old, new = {"__name__": "__main__"}, {"rate": 10}
    exec(compile(CELL, "<cell 1>", "exec"), old)
    pickler, data = dumped([old[name] for name in ("scaled", "twice", "Planet")], old)

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, _):
            return new

    new["scaled"], twice, planet = Unpickler(io.BytesIO(data)).load()
    assert (twice(2), twice.cache_info().maxsize, planet.EARTH.mass) == (20, 9, 5)
    assert (new["scaled"].__annotations__, pickler.code_files) == ({"n": int}, {"<cell 1>"})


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
