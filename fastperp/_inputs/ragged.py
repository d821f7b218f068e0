"""Ragged batches: `offsets`, and list columns, which hold their own offsets."""

from collections.abc import Mapping

import numpy as np

from .._optional import ThirdParty, get_library
from .columns import Ints
from .containers import convert_to_arrow, is_arrow_compatible, read_container
from .points import Points, Shape, mask_points


def check_offsets(offsets: object, shape: Shape) -> Ints:
    if len(shape) != 1:
        raise ValueError(f"offsets needs 1-D inputs, not inputs of shape {shape}")
    values, mask, _, _ = read_container("offsets", offsets)
    if values.dtype.kind not in "iu" or values.ndim != 1 or mask is not None or not len(values):
        raise ValueError(
            f"offsets must be a 1-D array of at least one integer, not {values.dtype}"
            f" of shape {values.shape}"
        )
    decreases = values[1:] < values[:-1]
    if decreases.any():
        row = int(decreases.argmax())
        raise ValueError(
            f"offsets must not decrease, but row {row} runs from {values[row]} to {values[row + 1]}"
        )
    if values[0] < 0 or values[-1] > shape[0]:
        index = 0 if values[0] < 0 else int((values > shape[0]).argmax())
        raise ValueError(
            f"offsets[{index}] is {values[index]}, so row {max(index - 1, 0)} is"
            f" outside the {shape[0]} points"
        )
    return np.ascontiguousarray(values, np.int64)


def mask_uncovered(points: Points, offsets: Ints) -> Points:
    """Exclude the points that are in no series, so that their values are not validated."""
    if offsets[0] == 0 and offsets[-1] == points.shape[0]:
        return points
    mask = np.ones(points.shape, bool)
    mask[offsets[0] : offsets[-1]] = False
    return mask_points(points, mask)


def is_list_column(value: ThirdParty) -> bool:
    library = get_library(value)
    if library == "polars":
        return type(getattr(value, "dtype", None)).__name__ == "List"
    if library == "pandas":
        data_type = getattr(getattr(value, "dtype", None), "pyarrow_dtype", None)
    elif library == "pyarrow":
        data_type = getattr(value, "type", None)
    else:
        data_type = convert_to_arrow(value).type if is_arrow_compatible(value) else None
    return str(data_type).startswith(("list", "large_list", "fixed_size_list"))


def flatten_list_column(column: ThirdParty) -> tuple[ThirdParty, Ints]:
    """Return the values, in place if there is one chunk, and the offsets. A null row is empty."""
    chunked = convert_to_arrow(column)
    lists = chunked.chunk(0) if chunked.num_chunks == 1 else chunked.combine_chunks()
    if (
        lists.null_count
        or "view" in str(lists.type).partition("<")[0]
        or not hasattr(lists, "offsets")
    ):
        lengths = np.asarray(lists.value_lengths().fill_null(0))
        return lists.flatten(), np.append(0, lengths.cumsum(dtype=np.int64))
    offsets = np.asarray(lists.offsets, np.int64)
    return lists.flatten(), offsets - offsets[0] if offsets[0] else offsets


def flatten_lists(inputs: Mapping[str, ThirdParty]) -> tuple[dict[str, ThirdParty], Ints]:
    """Return the inputs with their list columns flattened, and the offsets that those share."""
    flat = dict(inputs)
    first, offsets = "", np.zeros(1, np.int64)
    for name, value in inputs.items():
        if not is_list_column(value):
            if np.ndim(value):
                raise ValueError(
                    f"{name} must be a list column, like the other inputs, or one number"
                )
            continue
        flat[name], column_offsets = flatten_list_column(value)
        if not first:
            first, offsets = name, column_offsets
        elif len(column_offsets) != len(offsets):
            raise ValueError(
                f"{first} has {len(offsets) - 1} rows but {name} has {len(column_offsets) - 1}"
            )
        elif not np.array_equal(column_offsets, offsets):
            row = int((column_offsets != offsets).argmax()) - 1
            lengths = [bounds[row + 1] - bounds[row] for bounds in (offsets, column_offsets)]
            raise ValueError(
                f"row {row} has {lengths[0]} values in {first} but {lengths[1]} in {name}"
            )
    return flat, offsets
