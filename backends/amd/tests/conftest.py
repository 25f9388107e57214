import pytest

from tritium import knobs


@pytest.fixture
def simulate():
    """Makes launches on NumPy arrays run on the simulator of a chip."""

    def choose(arch):
        knobs.runtime.simulate = f"hip:{arch}"

    with knobs.runtime.scope():
        yield choose
