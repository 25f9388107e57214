"""Runs AMDGCN assembly on the CPU, a wave at a time, on the machine of `tritium.backends.simulator`.

`assembly` reads the text. Each instruction is decoded, the first time that it runs, into a function of a `Wave`; the
decoders are in `scalar`, `vector`, `lanes`, `matrix`, `memory` and `counters`. `kernel` sets up and runs the waves.
"""
