"""Labels along the inputs' axes, such as a frame's index and columns. They must agree."""

from collections.abc import Mapping

from .._optional import ThirdParty

# For each dimension, a pandas Index, a tuple of column names, or None. It may be empty for none.
type AxisLabels = tuple[ThirdParty, ...]


def _are_equal(left: ThirdParty, right: ThirdParty) -> bool:
    if left is right:
        return True
    if isinstance(left, tuple) or isinstance(right, tuple):
        return tuple(left) == tuple(right)
    return bool(left.equals(right))


def find_common_labels(inputs: Mapping[str, AxisLabels]) -> AxisLabels:
    """Return the labels that inputs of one rank share. A frame with one column matches any."""
    labeled = {name: labels for name, labels in inputs.items() if labels}
    shared: list[ThirdParty] = []
    for axis, candidates in enumerate(zip(*labeled.values(), strict=False)):
        labeled_inputs = [
            pair for pair in zip(labeled, candidates, strict=True) if pair[1] is not None
        ]
        broadcast_free = [(name, labels) for name, labels in labeled_inputs if len(labels) != 1]
        for name, labels in broadcast_free[1:]:
            first, right = broadcast_free[0]
            if not _are_equal(labels, right):
                raise ValueError(
                    f"{first} and {name} have different {'indexes' if axis == 0 else 'columns'}"
                    f" along axis {axis}: align them, or pass .to_numpy() to pair them by position"
                )
        shared.append((broadcast_free or labeled_inputs)[0][1] if labeled_inputs else None)
    return tuple(shared)
