"""Exponentially weighted windows: a fit for each point, from all the points up to it."""

import numpy as np

from ..._core.table import CORRECTION_ROWS, STATE_ROWS, Table
from ..._inputs.arguments import ValidatedData
from ..._jit.compiler import Kernel
from ..._jit.launch import run_kernel
from ..._jit.simd import LANE_COUNT
from ..batch import SeriesBatch
from ..rolling.driver import ConcatenatedSeries, WindowBatch, concatenate_partitions
from ..rolling.segments import SEGMENT_LENGTH, ChunkedRange
from ..tables.driver import STATES_REQUEST, Request
from ..tables.output import PRIMARY_FIELDS, STATES, Output
from .kernels import CARRY_ROWS, OUTPUT_KERNELS, TOTAL_KERNELS, propagate_carries

_CHUNK_SIZE = LANE_COUNT * SEGMENT_LENGTH
_COST = 20  # of a point, in each of the two scans
_ERROR_FIELDS = 1 << PRIMARY_FIELDS.index("slope_se")


class EwmBatch(WindowBatch):
    def __init__(self, concatenated: ConcatenatedSeries, halflife: float) -> None:
        super().__init__(concatenated)
        self._halflife = halflife
        self._carries: dict[bool, Table] = {}  # by `needs_errors`; slices of the batch share them

    def _scan(self, kernel: Kernel, start: int, stop: int, carries: Table, output: Output) -> bool:
        return run_kernel(
            kernel,
            self.concatenated.layout.source,
            self.concatenated.window_index,
            self._halflife,
            ChunkedRange(start, stop, _CHUNK_SIZE),
            carries,
            output,
            count=-(-(stop - start) // _CHUNK_SIZE),
            cost=(stop - start) * _COST,
            threads=self.threads,
        )

    def _get_carries(self, needs_errors: bool) -> Table:
        """Return the state before each segment. The last chunk may extend past the points."""
        if needs_errors not in self._carries:
            points = self.concatenated.layout.source.points
            carries = np.zeros((CARRY_ROWS, points // SEGMENT_LENGTH + 2 * LANE_COUNT))
            if points > SEGMENT_LENGTH:
                self._scan(
                    TOTAL_KERNELS[needs_errors],
                    0,
                    points,
                    carries,
                    STATES_REQUEST.allocate_output(0),
                )
            propagate_carries.run(carries)
            self._carries[needs_errors] = carries
        return self._carries[needs_errors]

    def reduce(self, request: Request = STATES_REQUEST) -> Table:
        needs_errors = request.fields == STATES or bool(request.fields & _ERROR_FIELDS)
        lead_count = self.start % SEGMENT_LENGTH  # a scan can only begin at the start of a segment
        output = request._replace(state_rows=STATE_ROWS + CORRECTION_ROWS).allocate_output(
            lead_count + self.count
        )
        stop = self.start + self.count
        carries = self._get_carries(needs_errors)
        needs_validation = self._scan(
            OUTPUT_KERNELS[needs_errors], self.start - lead_count, stop, carries, output
        )
        self.validator.validate_if(needs_validation)
        return np.ascontiguousarray(output.table[:, lead_count:])


def partition_ewm(data: ValidatedData) -> SeriesBatch:
    assert data.window is not None
    assert data.window.halflife is not None
    return EwmBatch(concatenate_partitions(data), data.window.halflife)
