from tritium.backends.amd.simulator.wave import Step


def call_library(symbol: str) -> Step:
    raise NotImplementedError(symbol)
