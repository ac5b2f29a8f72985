import json
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from guest.supervisor.variables.timeline import Timeline
from guest.worker import sandboxing

MOVES = st.lists(st.sampled_from(["inline", "inline", "shell", "save", "drop", "reopen"]), max_size=30)


@given(MOVES, st.integers(0, 40))
def test_it_reads_back_as_it_was_and_a_torn_line_costs_only_itself(moves, torn):
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/timeline"
        timeline = Timeline(path)
        for move in moves:
            if move == "save":
                timeline.add_state(timeline.last_change, f"after {timeline.last_change}", None)
            elif move == "drop":
                timeline.drop_states(len(timeline.states) - 1)
            elif move == "reopen":
                timeline.flush()
                with open(path, "ab") as file:
                    file.write(b'{"step": {"number": 99, "code": "a long line"'[:torn])
                timeline = Timeline(path)
            else:
                timeline.end(timeline.begin(move, "code", 1), "ok", 1)
        timeline.flush()
        again = Timeline(path)
        assert (again.steps, again.states) == (timeline.steps, timeline.states)


def test_a_state_holds_until_the_next_step_that_may_change_a_variable():
    timeline = Timeline(None)
    timeline.begin("inline", "x = 1", 1)
    timeline.add_state(1, "one", None)
    for kind in ("shell", "inline", "inline"):
        timeline.begin(kind, "", 7)
    assert timeline.state_before(4) == {"after": 1, "until": [3, 7], "snapshot": "one", "from": None}
    assert timeline.state_before(1)["snapshot"] is None


def test_the_saving_fork_has_the_right_numbers_for_its_calls():
    numbers = json.loads((Path(__file__).parents[2] / "policies/syscalls.json").read_text())["numbers"]
    for name, pair in {**sandboxing.HARMLESS, **sandboxing.CHECKED}.items():
        assert list(pair) == numbers[name], name
