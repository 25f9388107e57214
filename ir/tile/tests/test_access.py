"""The access analysis never claims what the interpreter contradicts, and finds what ordinary kernels need."""

import numpy as np
import pytest

import tritium
import tritium.language as tl
from tritium.ir.core import Builder, i64
from tritium.ir.tile import arith, build, interpreter, pipeline, rewrites, tt
from tritium.ir.tile.access import AccessAnalysis, written_arguments
from tritium.ir.tile.tests.generator import HUGE, SMALL, Generator
from tritium.ir.tile.tests.kernels import module_of

GRID = (3, 1, 1)
SEEDS = [[*range(150), 493], pytest.param(range(150, 5000), marks=pytest.mark.full)]


def holds(guards, arguments):
    return all(guard.evaluate(arguments, GRID) for guard in guards)


def runs(x, dim, length):
    return np.moveaxis(x, dim, -1).reshape(-1, length)


def check_facts(facts, x, bits):
    assert not (x % facts.common).any()
    for dim in range(x.ndim):
        contiguous = runs(x, dim, facts.contiguity[dim])
        assert not ((np.diff(contiguous) - facts.unit) % 2 ** min(bits, 32)).any()
        assert not (contiguous[:, 0] % facts.divisibility[dim]).any()
        assert (np.diff(runs(x, dim, facts.aligned_run(dim))) == facts.unit).all()
        assert not np.diff(runs(x, dim, facts.constancy[dim])).any()


@pytest.mark.parametrize("seeds", SEEDS)
def test_facts_and_ranges_hold_of_concrete_values(seeds):
    speculated = 0
    for seed in seeds:
        generator = Generator(seed)
        generator.anything()
        module, arguments = generator.finish(), generator.arguments()
        analysis = AccessAnalysis(generator.function, speculate=True)

        def check(op, program, analysis=analysis, arguments=arguments):
            for value in (*(operand for operand in op.operands if operand.op is None), *op.results):
                x = np.asarray(program[value]).astype(np.int64)
                facts, interval = analysis.facts(value), analysis.ranges.interval(value)
                if holds(facts.guards, arguments):
                    check_facts(facts, x, value.type.bits)
                if interval and holds(interval.guards, arguments):
                    assert interval.low.evaluate(arguments, GRID) <= x.min()
                    assert x.max() <= interval.high.evaluate(arguments, GRID)

        try:
            interpreter.run(module, GRID, arguments, [], check)
        except AssertionError as error:
            raise AssertionError(f"seed {seed}") from error
        speculated += bool(analysis.guards)
    assert speculated


def strided_load(generator):
    """A load in a loop, whose address is tame. Its mask may compare with anything."""
    b, pick, shape = generator.b, generator.random.choice, generator.shape

    def tame():
        return pick([*generator.scalars, generator.constant(numbers=SMALL)])

    def spread(scalar):
        return build.splat(b, scalar, shape)

    pointers, coordinates = spread(generator.base), []
    for dim, size in enumerate(shape):
        coordinate = b(
            arith.AddI(spread(build.with_constant(b, arith.MulI, tame(), pick([1, size]))), generator.index(dim))
        )
        coordinates += [coordinate, generator.index(dim)]
        if generator.random.random() < 0.3:
            coordinate = b(
                arith.RemSI(coordinate, spread(pick([generator.scalars[0], generator.constant(numbers=[64])])))
            )
        elif generator.random.random() < 0.2:
            fits = b(arith.CmpI("slt", coordinate, spread(generator.scalars[0])))
            coordinate = b(arith.Select(fits, coordinate, spread(tame())))
        offset = b(arith.MulI(coordinate, spread(tame())))
        pointers = b(tt.AddPtr(pointers, build.resize(b, offset, pick([offset.type.element, i64]))))
    step, loads = spread(tame()), []

    def body(carried):
        masks = [spread(build.compare(b, "sge", tame(), 0))] * pick([0, 0, 1])
        for _ in range(pick([0, 1, 1, 2])):
            wild = b(arith.AddI(pick(coordinates), spread(generator.constant(numbers=[0, 0, 0, 5, *HUGE]))))
            sides = generator.random.sample([wild, generator.uniform()], 2)
            masks.append(b(arith.CmpI(pick(["slt", "sle", "sgt", "sge"]), *sides)))
        loads.append(b.insert(tt.Load(carried[0], build.all_of(b, masks))))
        return [b(tt.AddPtr(carried[0], step))]

    generator.loop([pointers], body)
    return loads[0]


@pytest.mark.parametrize("seeds", SEEDS)
def test_boxes_give_the_concrete_addresses_and_masks(seeds):
    compared = 0
    for seed in seeds:
        generator = Generator(seed)
        load = strided_load(generator)
        module = generator.finish()
        arguments = [
            1 << 40,
            *(generator.random.choice([16, 64, 128, -32]) for _ in range(2)),
            generator.random.choice(SMALL),
        ]
        box = AccessAnalysis(generator.function, speculate=True).box(load)
        if box is None or not holds(box.guards, arguments):
            continue
        b, shape = Builder.before(load), generator.shape

        def tensor(polynomial, b=b, shape=shape):
            return build.splat(b, polynomial.emit(b, i64), shape)

        offsets, masks = tensor(box.offset), [build.splat(b, condition, shape) for condition in box.conditions]
        for dim, dimension in enumerate(box.dimensions):
            coordinate = b(arith.AddI(tensor(dimension.start), build.resize(b, build.indices(b, dim, shape), i64)))
            offsets = b(arith.AddI(offsets, b(arith.MulI(coordinate, tensor(dimension.stride)))))
            masks += [b(arith.CmpI("slt", coordinate, tensor(limit))) for limit in dimension.limits]
            masks += [b(arith.CmpI("sge", coordinate, tensor(floor))) for floor in dimension.floors]
        true = build.compare(b, "sge", build.indices(b, 0, shape), 0)
        pairs = (
            (load.mask or true, build.all_of(b, masks) or true),
            (load.ptr, b(tt.AddPtr(build.splat(b, box.base, shape), offsets))),
        )
        marker = b.insert(tt.Barrier())
        load.erase()

        def check(op, program, marker=marker, pairs=pairs, seed=seed):
            for actual, claimed in pairs if op is marker else ():
                np.testing.assert_array_equal(program[claimed], program[actual], f"seed {seed}")

        interpreter.run(module, GRID, arguments, [], check)
        compared += 1
    assert compared > len(seeds) // 4


def analyse(kernel, *args, speculate=True, **constants):
    module = module_of(kernel, *args, **constants)
    pipeline.optimize(module)
    rewrites.lower_block_pointers(module)
    rewrites.carry_offsets(module)
    pipeline.clean_up(module)
    return AccessAnalysis(tt.kernel_of(module), speculate), list(module.body.find(tt.Access))


HALVES = np.zeros(16, np.float16)


@tritium.jit
def wrapped_columns(b, out, N, K, stride):
    band = tl.program_id(0) // (8 * tl.cdiv(K, 64))
    column = (band * 128 + tl.arange(0, 128)) % N
    inner = tl.arange(0, 32)
    tile = b + inner[:, None] * stride + column[None, :]
    total = tl.zeros([32, 128], tl.float16)
    for step in range(tl.cdiv(K, 32)):
        total += tl.load(tile, mask=inner[:, None] < K - step * 32)
        tile += 32 * stride
    tl.store(out + inner[:, None] * 128 + tl.arange(0, 128)[None, :], total)


def test_a_remainder_is_contiguous_only_under_guards():
    analysis, (load, store) = analyse(wrapped_columns, HALVES, HALVES, 256, 256, 256)
    assert analysis.vector_widths(store) == (1, 8) and not analysis.guards
    assert analysis.vector_widths(load) == (1, 8)
    assert all(guard.evaluate([0, 0, 256, 256, 256], (64, 1, 1)) for guard in analysis.guards)
    assert not all(guard.evaluate([0, 0, 256, -256, 256], (64, 1, 1)) for guard in analysis.guards)
    assert not all(guard.evaluate([0, 0, 256, 64, 256], (2**30, 1, 1)) for guard in analysis.guards)
    careful, (load, _) = analyse(wrapped_columns, HALVES, HALVES, 256, 256, 256, speculate=False)
    assert careful.vector_widths(load) == (1, 1) and careful.facts(load.ptr).ascending == (False, True)


def test_the_guards_of_a_chunk_hold_for_any_number_of_chunks():
    @tritium.jit
    def kernel(x, rows, width, chunk, stride):
        first = tl.program_id(0) * chunk
        for start in range(0, (tl.minimum(first + chunk, rows) - first) * width, 1024):
            i = start + tl.arange(0, 1024)
            tl.store(x + (first + i // width) * stride + i % width, 0)

    analysis, (store,) = analyse(kernel, HALVES, 2048, 128, 128, 256)
    assert analysis.vector_widths(store) == (8,)
    for chunks in (1, 16, 20):
        assert all(guard.evaluate([0, 2048, 128, 128, 256], (chunks, 1, 1)) for guard in analysis.guards)
    assert not all(guard.evaluate([0, 2**30, 128, 2**26, 256], (16, 1, 1)) for guard in analysis.guards)


def test_a_box_sees_through_a_loop_and_a_remainder():
    analysis, (load, _) = analyse(wrapped_columns, HALVES, HALVES, 256, 256, 256)
    box = analysis.box(load)
    assert box.base.name == "b" and box.offset == 0
    described = [(str(d.start), str(d.stride), str(d.limits)) for d in box.dimensions]
    assert described == [("32*round", "stride", "(K,)"), ("(128*band) % N", "1", "(N,)")]
    assert not all(guard.evaluate([0, 0, 144, 256, 256], (4, 1, 1)) for guard in box.guards)


def test_a_box_sees_through_a_block_pointer():
    @tritium.jit
    def kernel(x, M, N, stride, head_stride):
        base = x + tl.program_id(1).to(tl.int64) * head_stride
        block = tl.make_block_ptr(base, (M, N), (stride, 1), (tl.program_id(0) * 16, 0), (16, 64), (1, 0))
        for _ in range(0, N, 64):
            tl.store(block, tl.zeros((16, 64), tl.float16), boundary_check=(0, 1))
            block = tl.advance(block, (0, 64))

    analysis, (store,) = analyse(kernel, HALVES, 32, 128, 128, 4096)
    box = analysis.box(store)
    assert analysis.vector_widths(store) == (1, 8) and "head_stride" in str(box.offset)
    assert [(str(d.stride), str(d.limits), d.floors) for d in box.dimensions] == [
        ("stride", "(M,)", ()),
        ("1", "(N,)", ()),
    ]
    assert str(box.dimensions[1].start) == "64*round"


@tritium.jit
def row(x, stride, n, HINT: tl.constexpr):
    column = tl.arange(0, 256)
    start = tl.program_id(0) * stride
    if HINT:
        start = tl.multiple_of(start, 4)
    tl.store(x + start + column, 0.0, mask=column <= n - 1)


@pytest.mark.parametrize(
    ("stride", "n", "hint", "width"), [(32, 32, False, 8), (33, 32, False, 1), (32, 33, False, 1), (36, 32, True, 4)]
)
def test_the_width_of_a_row(stride, n, hint, width):
    analysis, (store,) = analyse(row, HALVES, stride, n, HINT=hint)
    assert analysis.vector_widths(store) == (width,)


def test_negative_dividends_are_not_taken_for_blocks():
    @tritium.jit
    def kernel(table):
        i = tl.arange(0, 1024) - 512
        tl.store(table + 32 + i % 32, tl.load(table + 16 + i // 32))

    analysis, (load, store) = analyse(kernel, HALVES)
    assert analysis.facts(load.ptr).constancy == analysis.vector_widths(store) == (1,)


def test_writes_are_traced_to_their_arguments():
    @tritium.jit
    def kernel(a, b, c, table, n, INDIRECT: tl.constexpr):
        target = a
        for _ in range(n):
            tl.store(target, tl.load(c))
            target = b + 1
        if INDIRECT:
            tl.store(tl.load(table).to(tl.pointer_type(tl.float16)), 0.0)

    arguments = HALVES, HALVES, HALVES, np.zeros(1, np.int64), 5
    analysis, _ = analyse(kernel, *arguments, INDIRECT=False)
    assert {argument.name for argument in written_arguments(analysis.function)} == {"a", "b"}
    assert written_arguments(analyse(kernel, *arguments, INDIRECT=True)[0].function) is None
