"""The names that `fields` accepts, and the columns that they stand for."""

from collections.abc import Iterable

from .._backend import CONFIDENCE_LIMITS, EXTRA_FIELD, Description, ResultKind

TABLE_FIELDS = (
    "slope",
    "intercept",
    "slope_se",
    "intercept_se",
    "angle",
    "r",
    "chi2",
    "reduced_chi2",
    "n",
    "status",
)
RANK_TABLE_FIELDS = ("slope", "intercept", "angle", "n", "status")
COMPOSITE_FIELDS = {
    "centroid": ("centroid_x", "centroid_y"),
    "covariance": ("slope_variance", "covariance", "intercept_variance"),
}
_FIELDS = (
    *TABLE_FIELDS,
    "dof",
    "angle_se",
    *COMPOSITE_FIELDS,
    "goodness_of_fit",
    "p_value",
    *CONFIDENCE_LIMITS,
)


def expand_fields(fields: object, description: Description) -> tuple[str, ...]:
    """Validate `fields`, and return the back end's names for its columns."""
    if isinstance(fields, str):
        fields = [fields]
    if not isinstance(fields, Iterable):
        raise TypeError(f"fields must be the names of fields, not {fields!r}")
    columns: list[str] = []
    for name in tuple(fields) or [None]:
        if not isinstance(name, str) or not (
            name in _FIELDS or (name and name == description.extra_field)
        ):
            known = [known for known in (*_FIELDS, description.extra_field) if known]
            raise ValueError(f"fields must be among {', '.join(map(repr, known))}, not {name!r}")
        columns += COMPOSITE_FIELDS.get(name, [name if name in _FIELDS else EXTRA_FIELD])
    return tuple(dict.fromkeys(columns))


def get_default_columns(kind: ResultKind, description: Description) -> tuple[str, ...]:
    """Return the columns of a table, without those that the estimator never fills."""
    names = RANK_TABLE_FIELDS if kind == ResultKind.RANK_LINES else TABLE_FIELDS
    return (*names, EXTRA_FIELD) if description.extra_field else names


def get_public_name(column: str, description: Description) -> str:
    return description.extra_field if column == EXTRA_FIELD else column
