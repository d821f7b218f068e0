"""A tile is a cache-sized block of float64 input. Reading it classifies its points."""

from typing import NamedTuple

from ..._core.points import PointVector, classify_points
from ..._core.primitives import BoolOrMask, FloatOrVector, broadcast_like, replace_field
from ..._jit.compiler import jit_inline
from ..._jit.memory import FLOAT64_BYTES, VECTOR_BYTES, Address, load, load_masked, prefetch
from ..._jit.simd import LANE_COUNT, broadcast_scalar, get_lane_count, make_prefix_mask

TILE_SIZE = 1024  # points in a tile of one series: its columns fit the L1 cache
PREFETCH_DISTANCE_BYTES = 2048  # between a load and its prefetch


class ColumnCursor(NamedTuple):
    """A column that is read as a sequence of vectors, and the memory to prefetch meanwhile."""

    address: Address
    step: int  # bytes from one vector to the next
    prefetch_address: Address
    prefetch_step: int


class Tile(NamedTuple):
    """Columns of points. An absent column has the address 0.

    The lanes hold either consecutive points of one series, or one point each of eight series.
    """

    x: ColumnCursor
    y: ColumnCursor
    w: ColumnCursor  # holds what `weighting` says
    keep: Address  # a point whose value here is 0 is left out
    x_low: Address  # what a float64 cannot hold of an int64 or a time
    y_low: Address
    step: int  # of those three
    size: int  # points in all lanes
    weighting: int
    omit: bool  # omit points that are not finite, and do not count them as invalid


@jit_inline
def count_steps(tile: Tile) -> int:
    return (tile.size + LANE_COUNT - 1) // LANE_COUNT


@jit_inline
def make_cursor(address: Address) -> ColumnCursor:
    """Return a cursor over contiguous values, which prefetches past their end."""
    return ColumnCursor(
        address=address,
        step=VECTOR_BYTES,
        prefetch_address=address + PREFETCH_DISTANCE_BYTES,
        prefetch_step=VECTOR_BYTES,
    )


@jit_inline
def make_tile(x: Address, y: Address, w: Address, size: int, weighting: int, omit: bool) -> Tile:
    """Return a tile of consecutive points, with no mask and no low words."""
    return Tile(
        x=make_cursor(x),
        y=make_cursor(y),
        w=make_cursor(w),
        keep=0,
        x_low=0,
        y_low=0,
        step=VECTOR_BYTES,
        size=size,
        weighting=weighting,
        omit=omit,
    )


@jit_inline
def replace_auxiliary(tile: Tile, keep: Address, x_low: Address, y_low: Address) -> Tile:
    tile = replace_field(tile, "keep", keep)
    tile = replace_field(tile, "x_low", x_low)
    return replace_field(tile, "y_low", y_low)


@jit_inline
def replace_cursors(tile: Tile, x: ColumnCursor, y: ColumnCursor, w: ColumnCursor) -> Tile:
    tile = replace_field(tile, "x", x)
    tile = replace_field(tile, "y", y)
    return replace_field(tile, "w", w)


@jit_inline
def replace_weights(tile: Tile, address: Address, weighting: int) -> Tile:
    """Return the tile with another column of weights or sigmas."""
    return replace_field(replace_field(tile, "w", make_cursor(address)), "weighting", weighting)


@jit_inline
def advance_address(address: Address, byte_count: int) -> Address:
    """Return `address + byte_count`, or 0 for an absent column."""
    return address + byte_count if address else 0


@jit_inline
def advance_auxiliary(tile: Tile, byte_count: int) -> Tile:
    keep = advance_address(tile.keep, byte_count)
    return replace_auxiliary(
        tile, keep, advance_address(tile.x_low, byte_count), advance_address(tile.y_low, byte_count)
    )


@jit_inline
def swap_columns(tile: Tile) -> Tile:
    """Return the tile with x and y exchanged."""
    tile = replace_cursors(tile, tile.y, tile.x, tile.w)
    return replace_auxiliary(tile, tile.keep, tile.y_low, tile.x_low)


@jit_inline
def prefetch_tile(tile: Tile, index: int) -> None:
    prefetch(tile.x.prefetch_address + index * tile.x.prefetch_step)
    prefetch(tile.y.prefetch_address + index * tile.y.prefetch_step)
    if tile.w.address:
        prefetch(tile.w.prefetch_address + index * tile.w.prefetch_step)


@jit_inline
def count_unchecked_steps(tile: Tile) -> int:
    """Return how many steps `read_unchecked` may read, provided that all their points are valid."""
    return 0 if tile.keep | tile.x_low | tile.y_low else tile.size // LANE_COUNT


@jit_inline
def read_unchecked(tile: Tile, index: int) -> PointVector:
    """Act like `read_vector`, but assume that every point is valid."""
    zero = broadcast_scalar(0.0)
    return PointVector(
        x=load(zero, tile.x.address + index * tile.x.step),
        y=load(zero, tile.y.address + index * tile.y.step),
        w=load(zero, tile.w.address + index * tile.w.step)
        if tile.w.address
        else broadcast_scalar(1.0),
        x_low=zero,
        y_low=zero,
        is_valid=make_prefix_mask(LANE_COUNT),
        is_invalid=make_prefix_mask(0),
    )


@jit_inline
def _read(
    prototype: FloatOrVector, tile: Tile, step: int, byte_offset: int, mask: BoolOrMask
) -> PointVector:
    x_low = y_low = broadcast_like(prototype, 0.0)
    w = broadcast_like(prototype, 1.0)
    is_kept = mask
    x = load_masked(prototype, tile.x.address + step * tile.x.step + byte_offset, mask)
    y = load_masked(prototype, tile.y.address + step * tile.y.step + byte_offset, mask)
    if tile.w.address:
        w = load_masked(prototype, tile.w.address + step * tile.w.step + byte_offset, mask)
    offset = step * tile.step + byte_offset
    if tile.x_low:
        x_low = load_masked(prototype, tile.x_low + offset, mask)
    if tile.y_low:
        y_low = load_masked(prototype, tile.y_low + offset, mask)
    if tile.keep:
        is_kept = load_masked(prototype, tile.keep + offset, mask) != 0.0
    is_valid, is_invalid = classify_points(x, y, w, tile.weighting, tile.omit)
    return PointVector(
        x=x,
        y=y,
        w=w,
        x_low=x_low,
        y_low=y_low,
        is_valid=is_valid & is_kept,
        is_invalid=is_invalid & is_kept,
    )


@jit_inline
def read_vector(tile: Tile, index: int) -> PointVector:
    """Load and classify vector `index` of the tile."""
    return _read(
        broadcast_scalar(0.0), tile, index, 0, make_prefix_mask(tile.size - index * LANE_COUNT)
    )


@jit_inline
def read_point(prototype: FloatOrVector, tile: Tile, index: int) -> PointVector:
    """Load point `index` of one series, or of all eight if `prototype` is a vector."""
    step, byte_offset = (index, 0) if get_lane_count(prototype) > 1 else (0, index * FLOAT64_BYTES)
    return _read(prototype, tile, step, byte_offset, broadcast_like(prototype, 0.0) == 0.0)
