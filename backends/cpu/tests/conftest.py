import pytest

from tritium.backends.cpu import machines


@pytest.fixture(params=machines.INSTRUCTION_SETS)
def isa(request):
    """Each instruction set that this machine can run."""
    if request.param not in machines.runnable():
        pytest.skip(f"this processor has no {request.param}")
    with machines.switches.scope():
        machines.switches.isa = request.param
        yield request.param
