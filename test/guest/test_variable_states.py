import json
from pathlib import Path

from guest.supervisor.variables.states import States
from guest.worker import sandboxing


def test_a_state_holds_until_the_next_call_that_may_change_a_variable():
    states = States(None)
    states.note_change(1)
    states.add(1, "one", None)
    for number in (3, 4):
        states.note_change(number)
    assert states.before(4) == {"after": 1, "until": 3, "snapshot": "one", "from": None}
    assert states.before(1)["snapshot"] is None


def test_the_saving_fork_has_the_right_numbers_for_its_calls():
    numbers = json.loads((Path(__file__).parents[2] / "policies/syscalls.json").read_text())["numbers"]
    for name, pair in {**sandboxing.HARMLESS, **sandboxing.CHECKED}.items():
        assert list(pair) == numbers[name], name
