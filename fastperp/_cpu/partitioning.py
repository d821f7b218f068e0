"""Choosing how the points of a call are partitioned into series."""

from .._inputs.arguments import ValidatedData
from .axis.driver import partition_by_axis
from .batch import SeriesBatch
from .ewm.driver import partition_ewm
from .groups.along_axis import KeyedAxisBatch
from .groups.driver import partition_by_key, partition_by_offsets
from .rolling.driver import partition_rolling


def partition_points(data: ValidatedData, is_multipass: bool) -> SeriesBatch:
    """If `is_multipass`, the points of each series stay accessible through `describe`."""
    if data.window is not None:  # windows handle keys, offsets and axes themselves
        return partition_rolling(data) if data.window.halflife is None else partition_ewm(data)
    if data.offsets is not None:
        return partition_by_offsets(data)
    if data.groups is None:
        return partition_by_axis(data)
    if data.metadata.has_key_axis:
        return KeyedAxisBatch(data.points, data.groups)
    return partition_by_key(data, is_multipass)
