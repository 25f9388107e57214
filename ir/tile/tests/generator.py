"""Random index arithmetic, with the negative and overflowing numbers that break careless analyses."""

import random

from tritium.ir.core import Builder, Module, PointerType, Region, TensorType, f16, i8, i16, i32, i64
from tritium.ir.tile import arith, build, scf, tt

SMALL = [0, 1, -1, 2, 3, 4, 7, 8, -8, 15, 16, -16, 31, 32, -32, 48, 64, -512, 1000]
HUGE = [2**30, -(2**31), 2**31 - 1, 2**31 - 8, 2**31 - 16, -(2**31) + 4, 65536]
PREDICATES = ["slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge", "eq", "ne"]
BINARY = [
    *[arith.AddI] * 6, *[arith.MulI] * 2, arith.SubI, arith.AndI, arith.OrI, arith.XOrI, arith.MinSI, arith.MaxSI,
    arith.MinUI,
]  # fmt: skip


class Generator:
    """A kernel of a pointer and three integers, of which the first two are multiples of 16."""

    def __init__(self, seed, numbers=(*SMALL, *SMALL, *HUGE)):
        self.random, self.numbers = random.Random(seed), numbers
        self.shape = self.random.choice([(16,), (64,), (8, 16), (4, 32), (12,), (2, 1, 8)])
        attrs = tuple((index, "tt.divisibility", 16) for index in range(3))
        self.function = tt.Func("kernel", Region([PointerType(f16), i32, i32, i32]), arg_attrs=attrs)
        self.module = Module(Region())
        self.module.body.insert(self.function)
        self.b = Builder(self.function.body)
        self.base, *self.scalars = self.function.body.args
        self.scalars.append(self.b(tt.ProgramId(0)))
        self.tensors = []

    def arguments(self):
        pick = self.random.choice
        return [1 << 40, pick(self.numbers) & ~15, pick(self.numbers) & ~15, pick(self.numbers)]

    def constant(self, type=i32, numbers=None):
        return arith.constant(self.b, self.random.choice(numbers or self.numbers), type)

    def scalar(self, depth=2):
        if depth and self.random.random() < 0.5:
            return self.combine(self.scalar(depth - 1), lambda: self.scalar(depth - 1))
        return self.random.choice([*self.scalars, self.constant(), self.constant()])

    def uniform(self):
        return build.splat(self.b, self.scalar(), self.shape)

    def index(self, dim=None):
        dim = self.random.randrange(len(self.shape)) if dim is None else dim
        start = self.random.choice([0, 0, 0, 16, 3])
        return build.along(self.b, self.b(tt.MakeRange(start, start + self.shape[dim])), dim, self.shape)

    def combine(self, x, other):
        b, pick, kind = self.b, self.random.choice, self.random.random()
        if kind < 0.6:
            return b(pick(BINARY)(*self.random.sample([x, other()], 2)))
        if kind < 0.8:
            divisor = self.constant(x.type, [2, 4, 16, 32, 48, 3, -16])
            if self.random.random() < 0.3:
                given = build.with_constant(b, arith.MaxSI, self.function.body.args[1], 16)
                divisor = build.splat(b, given, x.type.shape)
            return b(pick([arith.DivSI, arith.RemSI, arith.RemSI, arith.DivUI, arith.RemUI])(x, divisor))
        if kind < 0.87:
            return b(pick([arith.ShLI, arith.ShRSI, arith.ShRUI])(x, self.constant(x.type, [1, 2, 4, 31])))
        if kind < 0.94:
            narrow = build.resize(b, x, pick([i8, i16, i64]), pick([True, False]))
            narrow = b(pick([arith.AddI, arith.DivSI])(narrow, self.constant(narrow.type, [4, 16, 112, 127])))
            return build.resize(b, narrow, i32, pick([True, False]))
        return b(arith.Select(b(arith.CmpI(pick(PREDICATES), x, other())), x, other()))

    def tensor(self, depth=3):
        kind = self.random.random()
        if not depth:
            return self.random.choice([self.index(), self.index(), self.uniform(), *self.tensors])
        x = self.tensor(depth - 1)
        if kind < 0.08:
            turned = build.move_axis(self.b, x, 0, -1)
            return build.reshape(self.b, build.reshape(self.b, turned, [x.type.size]), self.shape)
        return self.combine(x, self.uniform if kind < 0.7 else lambda: self.tensor(depth - 1))

    def loop(self, inits, body):
        """`body` takes the carried values, and gives the next."""
        lower = self.constant(numbers=[0, 0, -8, 16])
        upper = build.with_constant(self.b, arith.AddI, lower, self.random.choice([0, 20, 33]))
        loop = self.b.insert(scf.For.empty(lower, upper, self.constant(numbers=[8, 12, 16]), inits))
        with self.b.inside(loop.body):
            self.scalars.append(loop.index)
            self.b.insert(scf.Yield(body(loop.carried)))
            self.scalars.pop()
        return loop.results

    def anything(self):
        """Gives an i32 tensor that depends on most of what is built."""
        b = self.b

        def body(carried):
            self.tensors.append(carried[0])
            step = self.uniform() if self.random.random() < 0.7 else self.tensor(1)
            following = [b(arith.AddI(carried[0], step)), b(tt.AddPtr(carried[1], self.uniform()))]
            self.tensor()
            self.tensors.pop()
            return following

        x, pointers = self.loop(
            [self.tensor(), b(tt.AddPtr(build.splat(b, self.base, self.shape), self.tensor()))], body
        )
        mask = b(arith.CmpI(self.random.choice(PREDICATES), *self.random.sample([self.tensor(2), self.uniform()], 2)))
        address = build.resize(b, b(tt.PtrToInt(pointers, TensorType(self.shape, i64))), i32)
        return b(arith.Select(mask, b(arith.XOrI(x, address)), self.tensor()))

    def finish(self):
        self.b.insert(tt.Return())
        return self.module
