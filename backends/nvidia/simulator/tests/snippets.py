"""Wraps a few lines of PTX into a kernel whose threads each load operands, run the lines and store a result."""

import struct

import numpy as np

from tritium.backends.nvidia.simulator.kernel import Kernel
from tritium.backends.simulator import GlobalMemory


def kernel_text(lines):
    """Operand a is `a16`, `a32` and `a64` at once, and so are b and c. The result is `d16 | d32 | d64 | p`."""
    loads = "".join(
        f"ld.global.b64 {x}64, [row+{8 * i}]; cvt.u32.u64 {x}32, {x}64; cvt.u16.u64 {x}16, {x}64;\n"
        for i, x in enumerate("abc")
    )
    return f"""
        .version 8.7
        .target sm_90a
        .address_size 64
        .extern .shared .align 1024 .b8 smem[];
        .visible .entry snippet(.param .u64 rows) {{
            .reg .b16 a16, b16, c16, d16;
            .reg .b32 a32, b32, c32, d32, tid, t<8>;
            .reg .b64 a64, b64, c64, d64, row, wide;
            .reg .pred p, q;
            ld.param.u64 row, [rows];
            mov.u32 tid, %tid.x; mov.u32 t0, %ctaid.x; mov.u32 t1, %ntid.x;
            mad.lo.u32 t0, t0, t1, tid;
            mad.wide.u32 row, t0, 32, row;
            {loads}
            mov.b16 d16, 0; mov.b32 d32, 0; mov.b64 d64, 0; mov.pred p, 0;
            {lines}
            cvt.u64.u16 wide, d16; or.b64 d64, d64, wide;
            cvt.u64.u32 wide, d32; or.b64 d64, d64, wide;
            selp.b64 wide, 1, 0, p; or.b64 d64, d64, wide;
            st.global.b64 [row+24], d64;
            ret;
        }}
    """


def simulate(lines, rows, threads=32, cluster=1):
    """`rows` has four uint64 per thread: a, b, c and room for the result."""
    memory, parameters = GlobalMemory([("rows", rows.ctypes.data, rows.nbytes)]), [struct.pack("<Q", rows.ctypes.data)]
    grid = (len(rows) // threads, 1, 1)
    Kernel(kernel_text(lines)).launch(grid, parameters, memory, threads=threads, shared_bytes=4096, cluster=cluster)
    return rows[:, 3]


def evaluate(lines, *operands, threads=32):
    """The result of each thread. An operand is one bit pattern for all, or one for each."""
    rows = np.zeros((threads, 4), np.uint64)
    for index, operand in enumerate(operands):
        rows[:, index] = operand
    return simulate(lines, rows, threads).tolist()
