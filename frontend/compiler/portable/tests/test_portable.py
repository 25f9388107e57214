"""`--portable` against a table of which upstream release refuses what, and that table against the installed one."""

import importlib
import textwrap
import warnings

import pytest

from tritium import knobs
from tritium.backends import make_backend
from tritium.compiler import ASTSource
from tritium.compiler.codegen.tests.kernels import define
from tritium.errors import PortabilityWarning

BOTH = r"""
for k in range(n): break
for k in range(n):\n    if k > 2: continue
for k in range(n):\n    if k > 2: return
while n > 0: break
for k in tl.static_range(3): break
for k in tl.static_range(3): continue
tl.arange(0, 12)
tl.arange(-4, 4)
tl.zeros([12], tl.float32)
tl.full([4, 3], 1, tl.float32)
tl.zeros(16, tl.float32)
tl.full(16, 1.0, tl.float32)
tl.histogram(i, 12)
s = tl.zeros([8, 8], tl.float16)\ntl.dot(s, s)
s = tl.zeros([4, 4], tl.float32)\ntl.dot(s, s)
s = tl.zeros([16, 16], tl.int8)\ntl.dot(s, s)
x[0]
x[n]
x[:8]
x[..., None]
tl.extract_slice(x, [0], [8], [1])
tl.get_element(x, [0])
tl.sort(m, 0)
tl.sort(m, -1)
tl.topk(m, 4, 0)
tl.cat(m, m, can_reorder=True)
tl.exp(h)
tl.sqrt(h)
tl.sigmoid(h)
tl.floor(h)
tl.sqrt_rn(x.to(tl.float64))
tl.div_rn(x.to(tl.float64), x.to(tl.float64))
libdevice.tanh(h)
libdevice.pow(x, x.to(tl.float64))
x.to(tl.float8e4b8)
i.to(tl.float8e5)
x.to(tl.float8e5).to(tl.int32)
z = 0\nif n > 1: z = x
z = 0\nfor k in range(n): z = x
if n > 1: z = x\nelse: z = i
z = x if n > 1 else 0.0
z = tl.sum(x) if n > 1 else 0
z = C in (1, 2)
z = x ** 2
z = m @ m
a, *b = (x, x, x)
z = (*(x, x), x)
for t in (x, x): pass
for t in [1, 2]: pass
z = [t for t in range(3)]
z = n and n
z = not n
z = int(n)
z = float(n)
z = bool(n)
z = abs(n)
z = abs(C)
z = sum((x, x))
z = round(1.5)
z = tuple((x, x))
for a, b in zip((1,), (2,)): pass
if "a": pass
if 1.5: pass
if (1, 2): pass
tl.device_print("é", x)
D: tl.constexpr = 1\nD: tl.constexpr = 2
for k in tl.static_range(2):\n    D: tl.constexpr = k
z = 16\ntl.arange(0, z)
z = 16\ntl.zeros([z], tl.float32)
z = 2\nfor k in tl.static_range(z): pass
z = 0\ntl.sum(x, z)
tl.reshape(m, (-1,))
tl.permute(m, (-1, 0))
tl.broadcast_to(x, (16, 16))
tl.argmax(x, None)
tl.argmax(m, None)
tl.store(tl.make_block_ptr(p, (n,), (1,), (0,), (16,), (0,)), h)
tl.make_tensor_descriptor(p, (n,), (1,), (16,)).store([0], 1.0)
tl.atomic_cas(p, 0, 1)
del x
z = f"{C}"
z = +x
z = max(1.0, -0.0)
"""
ONLY_3_6 = r"""
s = tl.zeros([8, 8], tl.float32)\ntl.dot(s, s)
tl.cat(x, x)
tl.cat(m, m, dim=1)
z = 0 < n < 4
z = 0 < C < 4
tl.squeeze(m[:, :, None], 2)
tl.atomic_load(p)
z = (y := x)
"""
ONLY_3_9 = r"""
tl.histogram(i.to(tl.int64), 16)
tl.histogram(i.to(tl.int8), 16)
x[:, :, None]
i.to(tl.uint8) < -3
tl.maximum(i.to(tl.uint8), 300)
tl.load(tl.make_block_ptr(p, (n,), (1,), (0,), (16,), (0,)))
tl.store(tl.make_block_ptr(p, (n,), (1,), (0,), (16,), (0,)), 1.0)
"""
NEITHER = r"""
for k in tl.static_range(3):\n    if k == 1: return
for k in tl.static_range(3):\n    if n > 1: return
for k in range(n): pass\ntl.store(p, k)
for k in tl.static_range(3): pass\ntl.store(p, k)
k = 0\nfor k in range(n): pass\ntl.store(p, k)
for k in range(n): z = k\nz = 1
if n > 1: return
tl.arange(1, 17)
tl.histogram(i, 16)
tl.dot(m, m)
tl.dot(tl.zeros([8, 16], tl.float16), tl.zeros([16, 8], tl.float16))
s = tl.zeros([2, 2, 16, 16], tl.float16)\ntl.dot(s, s)
x[:, None]
x[None]
m[None]
tl.sort(m, 1)
tl.topk(m, 4)
tl.flip(m, 0)
tl.cat(x, x, can_reorder=True)
tl.abs(h)
tl.fma(h, h, h)
tl.fdiv(h, h)
tl.softmax(h)
libdevice.tanh(x)
libdevice.pow(x, 2)
libdevice.pow(x, 2.0)
x.to(tl.float8e5)
z = 0\nfor k in range(n): z += k
if n > 1: z = x
z = 1.0 if n > 1 else 0.0
z = tl.sum(x) if n > 1 else 0.0
z = C ** 2
z = [t for t in (x, x)]
z = [t for t in (1, 2) if t > 1]
z = (n > 1) and (n > 2)
z = C and n > 1
z = not (n > 1)
z = not C
z = int(C)
z = min(n, 1)
z = len((x, x))
z = isinstance(C, int)
z = hasattr(x, "a")
z = getattr(x, "dtype")
if None: pass
if n: pass
print("x", x)
D: tl.constexpr = 1\nD = 2
C = 3
tl.reshape(m, 256)
tl.sum(m, -1)
tl.expand_dims(x, -1)
tl.cumsum(m, -1)
tl.gather(x, i, -1)
x + m
tl.make_tensor_descriptor(p, (n,), (1,), (16,)).store([0], h)
tl.atomic_cas(p, 0.0, 1.0)
assert n > 0
tl.where(i, x, x)
m.T
"""

CASES = [
    pytest.param(line.replace("\\n", "\n"), releases, id=line)
    for table, releases in [(BOTH, {"3.6", "3.9"}), (ONLY_3_6, {"3.6"}), (ONLY_3_9, {"3.9"}), (NEITHER, set())]
    for line in table.strip().splitlines()
]
FIRST_LINE = 10
ARGUMENTS = {"p": "*fp32", "n": "i32", "C": "constexpr"}, {"C": 2}


def kernel_with(body, package):
    return define(f"""
import {package} as triton
import {package}.language as tl
from {package}.language.extra import libdevice
@triton.jit
def kernel(p, n, C: tl.constexpr):
    i = tl.arange(0, 16)
    x = tl.load(p + i)
    h = x.to(tl.float16)
    m = x[:, None] * x[None, :]
{textwrap.indent(body, "    ")}
""")["kernel"]


@pytest.mark.parametrize(("body", "releases"), CASES)
def test_refused_lines_are_named(body, releases):
    backend = make_backend("cpu")
    with knobs.compilation.scope(), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        knobs.compilation.portable = True
        ASTSource(kernel_with(body, "tritium"), *ARGUMENTS).read("ir", backend.target, backend.parse_options({}))
    named = [warning for warning in caught if warning.category is PortabilityWarning]
    subjects = {str(warning.message).partition(" refuses")[0] for warning in named}
    assert {release for release in ("3.6", "3.9") if subjects & {"Triton", f"Triton {release}"}} == releases
    assert all(warning.lineno >= FIRST_LINE for warning in named)


@pytest.mark.full
@pytest.mark.parametrize(("body", "releases"), CASES)
def test_the_table_is_true_of_the_installed_triton(body, releases):
    upstream = pytest.importorskip("triton")
    if upstream.__name__ != "triton" or (release := upstream.__version__[:3]) not in ("3.6", "3.9"):
        pytest.skip("needs upstream Triton 3.6 or 3.9")
    ir, target = importlib.import_module("triton._C.libtriton").ir, upstream.backends.compiler.GPUTarget("cuda", 90, 32)
    backend, context = upstream.compiler.make_backend(target), ir.context()
    options = backend.parse_options({})
    ir.load_dialects(context)
    backend.load_dialects(context)
    source = upstream.compiler.ASTSource(kernel_with(body, "triton"), *ARGUMENTS)
    try:
        source.make_ir(target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context)
    except Exception:
        assert release in releases
    else:
        assert release not in releases
