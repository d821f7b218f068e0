"""Fits of arrays that are on a GPU."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._core.solve import DEFAULT_OPTIONS
from .._core.table import Table
from .._cuda.backend import CudaBackend, sort_rows
from .._cuda.inputs import validate_on_device
from .._inputs.arguments import Arguments
from .._inputs.metadata import Metadata
from .._inputs.units import Units
from .._pipeline import is_single_fit, make_fit, make_fit_from_full, make_plan
from .._result.fit import Fit


def fit_on_device(estimator: str, arguments: Arguments, options: Mapping[str, object]) -> Fit[Any]:
    """Return many fits on the device, or a single fit on the host, like any other."""
    plan = make_plan(estimator, arguments, Units(), options)
    if plan.config.is_multipass:
        raise ValueError(
            f"{plan.config.name_multipass_option()} is not supported for GPU"
            " arrays: copy them to the host"
        )
    device, data = validate_on_device(arguments)
    backend = CudaBackend(device)
    if is_single_fit(arguments, len(data.points.shape)):
        state = backend.reduce(data, plan.config.options, None).values
        return make_fit_from_full(np.array(device.copy_to_host(state)), plan, data.metadata)
    if plan.columns is not None:
        plan = plan._replace(columns=sort_rows(plan.columns))
    table = backend.reduce(data, plan.config.options, plan.columns).values
    return make_fit(table, plan, data.metadata, backend=backend)


def reduce_on_device(arguments: Arguments) -> tuple[Table, Metadata]:
    device, data = validate_on_device(arguments)
    states = CudaBackend(device).reduce(data, DEFAULT_OPTIONS, None).values
    return np.array(device.copy_to_host(states)), data.metadata
