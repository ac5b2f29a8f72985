"""A second core for reading and hashing, which let go of the interpreter lock."""

from __future__ import annotations

from ...shared.cpython import thread
from ...shared.typing_lite import Callable, TypeVar

T = TypeVar("T")

_FEWEST = 4


def in_two_threads(work: Callable[[int], T], numbers: range) -> list[T]:
    """The other thread is done when this returns, so it never meets a change of user or a fork."""
    if len(numbers) < _FEWEST:
        return [work(number) for number in numbers]
    waiting, done = iter(numbers), thread.allocate_lock()
    results: dict[int, T] = {}
    errors: list[Exception] = []

    def take_turns() -> None:
        try:
            for number in waiting:
                results[number] = work(number)
        except Exception as error:
            errors.append(error)

    def help_out() -> None:
        take_turns()
        done.release()

    done.acquire()
    try:
        thread.start_new_thread(help_out, ())
    except RuntimeError:
        done.release()
    take_turns()
    done.acquire()
    if errors:
        raise errors[0]
    return [results[number] for number in numbers]
