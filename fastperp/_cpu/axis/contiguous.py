"""One series held in contiguous float64 arrays: the commonest input, with the least set-up."""

from numba import types

from ..._core.line import compute_line
from ..._core.points import UNWEIGHTED
from ..._core.solve import FitOptions
from ..._core.state import EMPTY, State
from ..._core.table import Table
from ..._inputs.columns import Floats
from ..._jit.compiler import BOOL, FIT_OPTIONS, FLOAT, INT, jit_function, kernel
from ..._jit.memory import FLOAT64_BYTES, get_address
from ..tables.storage import TABLE, get_pointer, store_state
from ..tiles.accumulate import accumulate_tile
from ..tiles.tile import TILE_SIZE, make_tile

_VALUES = types.Array(FLOAT, 1, "A", readonly=True)
_SERIES = _VALUES, _VALUES, _VALUES, INT, BOOL


@jit_function
def _accumulate_contiguous(
    x: Floats, y: Floats, w: Floats, weighting: int, omit: bool, start: int, stop: int
) -> State:
    state = EMPTY
    for first in range(start, stop, TILE_SIZE):
        xs = get_address(x) + first * FLOAT64_BYTES
        ys = get_address(y) + first * FLOAT64_BYTES
        ws = 0 if weighting == UNWEIGHTED else get_address(w) + first * FLOAT64_BYTES
        state = accumulate_tile(
            state, make_tile(xs, ys, ws, min(stop - first, TILE_SIZE), weighting, omit)
        )
    return state


@kernel(*_SERIES, FIT_OPTIONS)
def fit_contiguous(
    x: Floats, y: Floats, w: Floats, weighting: int, omit: bool, options: FitOptions
) -> tuple[float, ...]:
    """Return the fields of the `State` and then of the `Line`."""
    state = _accumulate_contiguous(x, y, w, weighting, omit, 0, x.size)
    return state[:] + compute_line(state, options)[:]


@kernel(*_SERIES, INT, TABLE, INT, INT)
def reduce_contiguous_chunks(
    x: Floats,
    y: Floats,
    w: Floats,
    weighting: int,
    omit: bool,
    size: int,
    table: Table,
    first: int,
    last: int,
) -> None:
    """Store the states of chunks `first` to `last`, of `size` points each."""
    for k in range(first, last):
        state = _accumulate_contiguous(
            x, y, w, weighting, omit, k * size, min((k + 1) * size, x.size)
        )
        store_state(get_pointer(table, k), state, True, False)
