import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis.configuration import set_hypothesis_home_dir

set_hypothesis_home_dir(Path(__file__).parents[2] / ".cache/hypothesis")
settings.register_profile(
    "pymcp",
    derandomize="SEED" not in os.environ,
    max_examples=int(os.environ.get("RUNS", 100)),
    database=None,
    deadline=None,
    # These checks time the making of examples, and so fail on a busy machine.
    suppress_health_check=["too_slow"],
)
settings.load_profile("pymcp")


@pytest.fixture(autouse=True)
def no_earlier_garbage():
    """Or the collector would close an earlier test's descriptors while one counts its own."""
    gc.collect()
