"""What a result retains of its input, apart from the sums."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._optional import ThirdParty
from .alignment import AxisLabels
from .dimensions import Dims
from .keys import GroupKeys
from .points import Shape
from .units import Units


class Metadata(NamedTuple):
    weighted: bool = False
    time_unit: str | None = None
    threads: int | None = None
    has_key_axis: bool = False  # whether `groups` indexes only the first of several dimensions
    units: Units = Units()
    axes: Shape = ()  # that were fitted, and so are missing from the result's shape
    fitted_shape: Shape = ()  # their lengths, if known
    window_axes: Shape = ()  # the axis of the result that windows moved along
    groups: GroupKeys | None = None
    labels: AxisLabels = ()  # of frames, for each dimension of the result
    frame_library: str = ""
    dims: Dims = ()  # of DataArrays
    template: ThirdParty = None  # a DataArray with the dimensions and coordinates of the result

    def select(self, index: ThirdParty, rank: int, new_rank: int) -> Metadata:
        """Return the metadata of the fits at `index`, which changes `rank` to `new_rank`."""
        parts = np.index_exp[index]
        is_basic = all(isinstance(part, int | np.integer | slice) for part in parts)
        keeps_axes = is_basic and new_rank == rank
        is_by_axis = is_basic or (len(parts) == 1 and new_rank == rank and np.ndim(parts[0]) == 1)
        labels = []
        if is_by_axis:
            for axis_labels, part in zip(
                self.labels, (*parts, *[slice(None)] * rank), strict=False
            ):
                if not isinstance(part, int | np.integer):
                    labels.append(_select_labels(axis_labels, part))

        groups = self.groups
        has_key_axis = False
        if groups is not None and self.has_key_axis:
            has_key_axis = is_by_axis and bool(parts) and not isinstance(parts[0], int | np.integer)
            keeps_axes = keeps_axes or (is_basic and not has_key_axis and new_rank == rank - 1)
            groups = groups.at(parts[0]) if has_key_axis else None
        elif groups is not None:
            groups = groups.at(index)
        series_rank = new_rank - has_key_axis
        return self._replace(
            has_key_axis=has_key_axis,
            axes=self.axes
            if keeps_axes
            else tuple(range(series_rank, series_rank + len(self.axes))),
            window_axes=self.window_axes if keeps_axes else (),
            groups=groups,
            labels=tuple(labels),
            dims=self.dims if keeps_axes else (),
            template=self.template[index] if self.template is not None and is_by_axis else None,
        )


def _select_labels(labels: ThirdParty, part: ThirdParty) -> ThirdParty:
    if isinstance(labels, tuple):
        return tuple(np.array(labels, object)[part])
    return None if labels is None else labels[part]
