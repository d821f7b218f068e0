"""`Pairs`: what is known of a series' pairs of points, and the memory that holds them."""

from typing import NamedTuple

from ..._cpu.tiles.descriptor import LOAD_SCRATCH
from ..._jit.compiler import jit_inline
from ..._jit.memory import FLOAT64_BYTES, Address
from ..._jit.scratch import ScratchLayout
from ..._jit.simd import LANE_COUNT
from ..merge_sort import ITEM_BYTES

MAX_LISTED_LENGTH = 384  # up to this many points, listing all the slopes is quicker than sorting
SAMPLES_PER_POINT = 4  # slopes that a long series can sample, for each of its points

RANK_SCRATCH = ScratchLayout(extends=LOAD_SCRATCH)
SLOPES = RANK_SCRATCH.reserve_region(
    "a short series' slopes",
    (MAX_LISTED_LENGTH * MAX_LISTED_LENGTH // 2 + 3 * LANE_COUNT) * FLOAT64_BYTES,
)
CANDIDATES = RANK_SCRATCH.reserve_region(
    "the slopes near a requested rank",
    (MAX_LISTED_LENGTH * MAX_LISTED_LENGTH // 2 + 3 * LANE_COUNT) * FLOAT64_BYTES,
)
_DYNAMIC = RANK_SCRATCH.dynamic_bytes


class RankBuffers(NamedTuple):
    """Addresses in the tail of scratch memory."""

    xs: Address  # a short series' values are there twice, end to end
    ys: Address
    items: Address
    temporary: Address
    samples: Address
    scratch: Address
    callback: Address  # runs a stage of a sort on every thread, or is 0


@jit_inline
def _count_column_bytes(max_length: int) -> int:
    return (max_length + MAX_LISTED_LENGTH + 2 * LANE_COUNT) * FLOAT64_BYTES


def count_dynamic_bytes(max_length: int) -> int:
    return 2 * _count_column_bytes(max_length) + max_length * (
        2 * ITEM_BYTES + SAMPLES_PER_POINT * FLOAT64_BYTES
    )


@jit_inline
def locate_buffers(scratch: Address, max_length: int, callback: Address) -> RankBuffers:
    xs = scratch + _DYNAMIC
    items = xs + 2 * _count_column_bytes(max_length)
    return RankBuffers(
        xs=xs,
        ys=xs + _count_column_bytes(max_length),
        items=items,
        temporary=items + max_length * ITEM_BYTES,
        samples=items + 2 * max_length * ITEM_BYTES,
        scratch=scratch,
        callback=callback,
    )


class Ties(NamedTuple):
    """Sums over the groups of t equal values."""

    pairs: float  # t(t - 1)/2
    triples: float  # t(t - 1)(t - 2)


class Pairs(NamedTuple):
    n: int
    finite_count: int  # pairs whose x differ
    identical: int
    concordance: int  # Kendall's S: the positive slopes less the negative ones
    x_ties: Ties
    y_ties: Ties
    buffers: RankBuffers
