"""Innermost loops as portable LLVM vector code, which numba would not find by itself.

Most keep a few rows by a panel of LANES columns in registers. Every sum runs over the
dimensions in order, so a pair's result does not depend on where in a block it stands. Arguments
that name arrays are their addresses.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
FLOAT_ROWS = 5
WIDE_PANELS = 4
"""With 32 registers of LANES floats, the sums of so many panels fit in them."""
WINDOW = 8
MASK_BITS = 64
CODE_ROWS = 4

# Squares below 2**-126 lose digits in float32. A sum of squares that is faint enough for that to
# matter is taken again, of differences that are magnified by a power of two.
_FAINT, _MAGNIFIED = 2.0**-100, 2.0**100

_F32, _I8, _I16, _I32, _I64 = ir.FloatType(), *(ir.IntType(bits) for bits in (8, 16, 32, 64))


class _Vectors:
    """Shorthand for vectors of one width."""

    def __init__(self, builder: Any, lanes: int) -> None:
        self.builder, self.lanes = builder, lanes

    def pointer(self, address: Any, kind: Any, index: Any, count: int) -> Any:
        start = self.builder.inttoptr(address, kind.as_pointer())
        start = self.builder.gep(start, [_I64(index) if isinstance(index, int) else index])
        return self.builder.bitcast(start, ir.VectorType(kind, count).as_pointer())

    def load(self, address: Any, kind: Any, index: Any, count: int = 0) -> Any:
        return self.builder.load(self.pointer(address, kind, index, count or self.lanes), align=1)

    def store(self, value: Any, address: Any, index: Any) -> None:
        self.builder.store(value, self.pointer(address, _F32, index, self.lanes), align=1)

    def pick(self, vector: Any, lanes: Sequence[int]) -> Any:
        mask = ir.VectorType(_I32, len(lanes))([_I32(lane) for lane in lanes])
        return self.builder.shuffle_vector(vector, vector, mask)

    def broadcast(self, address: Any, kind: Any, index: Any) -> Any:
        return self.pick(self.load(address, kind, index, 1), [0] * self.lanes)

    def call(self, name: str, *arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
        name = f"llvm.{name}.v{self.lanes}f32"
        return self.builder.call(
            cgutils.get_or_insert_function(self.builder.module, kind, name), arguments
        )

    def constant(self, value: float) -> Any:
        return ir.VectorType(_F32, self.lanes)([value] * self.lanes)

    def across(self, panels: Sequence[Any], dimension: Any) -> Any:
        """One dimension of these panels, side by side in one vector."""
        builder, count = self.builder, self.lanes // len(panels)
        parts = [self.load(at, _F32, builder.mul(dimension, _I64(count)), count) for at in panels]
        while len(parts) > 1:
            count *= 2
            both = ir.VectorType(_I32, count)(list(range(count)))
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [builder.shuffle_vector(left, right, both) for left, right in pairs]
        return parts[0]

    def float_sums(
        self, rows: Any, panels: Any, start: Any, stop: Any, factors: Callable[[Any, Any], Any]
    ) -> list[Any]:
        """For each row and lane, the sum over start:stop of the product of two `factors`.

        Those are made from the row's value and the lane's.
        """
        builder, sums = self.builder, self.zeros(_F32, len(rows))
        with cgutils.for_range(builder, stop, start) as loop:
            column = self.across(panels, loop.index)
            for row, total in zip(rows, sums, strict=True):
                a, b = factors(self.broadcast(row, _F32, loop.index), column)
                builder.store(self.call("fmuladd", a, b, builder.load(total)), total)
        return sums

    def take_roots(self, squares: Sequence[Any], magnified: Callable[[], Sequence[Any]]) -> None:
        """Replace sums of squares by their roots. Faint ones are taken from `magnified` sums."""
        builder, limit = self.builder, self.constant(_FAINT)
        faint = [builder.fcmp_ordered("<", builder.load(total), limit) for total in squares]
        for total in squares:
            builder.store(self.call("sqrt", builder.load(total)), total)
        lanes = builder.bitcast(reduce(builder.or_, faint), ir.IntType(self.lanes))
        with builder.if_then(cgutils.is_not_null(builder, lanes), likely=False):
            for total, which, again in zip(squares, faint, magnified(), strict=True):
                root = self.call("sqrt", builder.load(again))
                root = builder.fmul(root, self.constant(1 / _MAGNIFIED))
                builder.store(builder.select(which, root, builder.load(total)), total)

    def integer_dots(
        self, rows: Any, count: int, stride: int, panel: Any, pairs: Any, chains: int
    ) -> list[Any]:
        """The int32 dot products of `count` rows with each lane of a panel.

        `rows` is pairs x stride x 2 in int16, and `panel` pairs x lanes x 2 in int8. Each is
        summed in several `chains`, so that a multiply-add need not wait for the one before.
        """
        builder, width = self.builder, 2 * self.lanes
        sums, wide = [self.zeros(_I32, count) for _ in range(chains)], ir.VectorType(_I32, width)

        def add_pair(pair: Any, totals: list[Any]) -> None:
            theirs = self.load(panel, _I8, builder.mul(pair, _I64(width)), width)
            for row, total in enumerate(totals):
                place = builder.add(builder.mul(pair, _I64(stride)), _I64(row))
                ours = builder.bitcast(
                    self.broadcast(rows, _I32, place), ir.VectorType(_I16, width)
                )
                # LLVM turns this pattern into one multiply-add, at twice the rate of float32.
                products = builder.mul(builder.sext(theirs, wide), builder.sext(ours, wide))
                even, odd = (self.pick(products, range(n, width, 2)) for n in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)

        whole = builder.sub(pairs, builder.urem(pairs, _I64(chains)))
        with cgutils.for_range_slice(builder, _I64(0), whole, _I64(chains)) as (first, _):
            for number, totals in enumerate(sums):
                add_pair(builder.add(first, _I64(number)), totals)
        with cgutils.for_range_slice(builder, whole, pairs, _I64(1)) as (pair, _):
            add_pair(pair, sums[0])
        return [reduce(builder.add, map(builder.load, each)) for each in zip(*sums, strict=True)]

    def zeros(self, kind: Any, count: int) -> list[Any]:
        zero = ir.VectorType(kind, self.lanes)(None)
        return [cgutils.alloca_once_value(self.builder, zero) for _ in range(count)]


def _is_wide(context: Any) -> bool:
    return "+avx512f" in context.codegen().magic_tuple()[2]


def _has_wide_registers(_: Any) -> Any:
    def emit(context: Any, *_: Any) -> Any:
        return ir.IntType(1)(_is_wide(context))

    return types.boolean(), emit


def _below(lanes: int, builder: Any, address: Any, value: Any) -> Any:
    """A bit for each of the int32 at the address that is less than the value."""
    v = _Vectors(builder, lanes)
    values = v.pick(builder.bitcast(value, ir.VectorType(_I32, 1)), [0] * lanes)
    below = builder.icmp_signed("<", v.load(address, _I32, 0), values)
    return builder.zext(builder.bitcast(below, ir.IntType(lanes)), _I64)


def _count_below(_: Any, address: Any, value: Any) -> Any:
    """How many of WINDOW int32 are less than the value."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.ctpop(_below(WINDOW, builder, *arguments))

    return types.uint64(types.uint64, types.int32), emit


def _mask_below(_: Any, address: Any, value: Any) -> Any:
    """Which of MASK_BITS int32 are less than the value, and how many."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = _below(MASK_BITS, builder, *arguments)
        return context.make_tuple(builder, signature.return_type, [mask, builder.ctpop(mask)])

    return types.UniTuple(types.int64, 2)(types.int64, types.int32), emit


def _float_block(lanes: int, differences: bool) -> Any:
    def block(
        _: Any, rows: Any, panels: Any, start: Any, stop: Any, outs: Any, root: Any, add: Any
    ) -> Any:
        """For each row and each panel's lanes, sum squared differences or products over start:stop.

        Store the sums, or with `root` the roots of squares; with `add`, add them to what is there.
        """

        def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
            rows, panels, start, stop, outs, root, add = arguments
            rows, panels, outs = (cgutils.unpack_tuple(builder, t) for t in (rows, panels, outs))
            v = _Vectors(builder, lanes * len(panels))
            sums_of = partial(v.float_sums, rows, panels, start, stop)

            def plain(a: Any, b: Any) -> Any:
                return [builder.fsub(a, b)] * 2 if differences else [a, b]

            def magnified(a: Any, b: Any) -> Any:
                return [builder.fmul(builder.fsub(a, b), v.constant(_MAGNIFIED))] * 2

            sums = sums_of(plain)
            if differences:
                with builder.if_then(root):
                    v.take_roots(sums, lambda: sums_of(magnified))
            with builder.if_then(add):
                for out, total in zip(outs, sums, strict=True):
                    builder.store(builder.fadd(v.load(out, _F32, 0), builder.load(total)), total)
            for out, total in zip(outs, sums, strict=True):
                v.store(builder.load(total), out, 0)

        wide, flag = types.int64, types.boolean
        return types.void(rows, panels, wide, wide, outs, flag, flag), emit

    return intrinsic(block)


def _code_block(count: int) -> Any:
    def block(_: Any, queries: Any, terms: Any, panel: Any, row_terms: Any, pairs: Any) -> Any:
        """Which of a panel's coded rows may lie within each query's reach: LANES bits a query.

        `queries` is pairs x count x 2 in int16, and `panel` pairs x LANES x 2 in int8. `terms`
        holds each query's squared length, -2 times its step, and its reach. `row_terms` is
        3 x LANES: the rows' squared lengths, steps and coding errors.
        """

        def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
            queries, terms, panel, row_terms, pairs = arguments
            v = _Vectors(builder, LANES)
            # Narrower registers hold no more than four sums.
            most_sums = 8 if _is_wide(context) else 4
            chains = min(4, most_sums // count)
            sums = v.integer_dots(queries, count, CODE_ROWS, panel, pairs, chains)
            lengths, steps, errors = (v.load(row_terms, _F32, n * LANES) for n in range(3))
            bits = _I64(0)
            for q, total in enumerate(sums):
                length, step, reach = (v.broadcast(terms, _F32, 3 * q + n) for n in range(3))
                dots = builder.fmul(builder.sitofp(total, lengths.type), steps)
                squares = v.call("fmuladd", dots, step, builder.fadd(length, lengths))
                reach = builder.fadd(reach, errors)
                near = builder.fcmp_unordered("<=", squares, builder.fmul(reach, reach))
                near = builder.zext(builder.bitcast(near, ir.IntType(LANES)), _I64)
                bits = builder.or_(bits, builder.shl(near, _I64(q * LANES)))
            return bits

        return types.int64(*[types.int64] * 5), emit

    return intrinsic(block)


def _trailing_zeros(_: Any, bits: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


def _fetch_early(_: Any, address: Any) -> Any:
    """Ask for a cache line that will soon be read. Any address is safe."""

    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> None:
        pointer, word = builder.inttoptr(arguments[0], _I8.as_pointer()), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, word(0), word(2), word(1)])

    return types.void(types.int64), emit


def _floats_at(_: Any, address: Any) -> Any:
    def emit(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], _F32.as_pointer())

    return types.CPointer(types.float32)(types.int64), emit


Intrinsic = Callable[..., Any]
difference_block: Intrinsic = _float_block(LANES, differences=True)
difference_pair: Intrinsic = _float_block(1, differences=True)
product_block: Intrinsic = _float_block(LANES, differences=False)
code_block: Intrinsic = _code_block(CODE_ROWS)
code_row: Intrinsic = _code_block(1)
count_below: Intrinsic = intrinsic(_count_below)
mask_below: Intrinsic = intrinsic(_mask_below)
has_wide_registers: Intrinsic = intrinsic(_has_wide_registers)
floats_at: Intrinsic = intrinsic(_floats_at)
trailing_zeros: Intrinsic = intrinsic(_trailing_zeros)
fetch_early: Intrinsic = intrinsic(_fetch_early)
