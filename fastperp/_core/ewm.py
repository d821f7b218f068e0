"""Exponentially weighted states, and their standard errors.

A point's weight is its precision w times a decay factor f. The line is the usual one under those
weights. Decay does not make a point noisier, so the line's variance involves Σf²w and not Σfw.
"""

from typing import NamedTuple

from .decorators import portable_function, portable_inline
from .line import VarianceCorrection
from .primitives import (
    BoolOrMask,
    FloatOrVector,
    broadcast_like,
    scale_fields,
    select,
    select_max,
    select_min,
    sqrt,
)
from .solve import FitOptions, compute_relative_errors, count_dof, shift_to_anchor
from .state import State, compute_syy, merge_states, scale_weights, subtract_centroids
from .sums import (
    ShiftedSums,
    add_point,
    add_state,
    center_sums,
    is_well_conditioned,
    make_zero_sums,
)

# The minimum total decay factor, which prevents the sums of old points from underflowing.
MIN_DECAY_SUM = 2.0**-100


class EwmState(NamedTuple):
    state: State  # with the weights f*w
    squared: State  # with the weights f²*w
    decay_sum: FloatOrVector  # Σf
    squared_decay_sum: FloatOrVector  # Σf²


class EwmSums(NamedTuple):
    """An `EwmState` as shifted sums about a reference line."""

    sums: ShiftedSums
    squared: ShiftedSums
    n: FloatOrVector
    decay_sum: FloatOrVector
    squared_decay_sum: FloatOrVector


@portable_inline
def make_ewm_state(state: State) -> EwmState:
    return EwmState(state=state, squared=state, decay_sum=state.n, squared_decay_sum=state.n)


@portable_inline
def limit_decay(ewm: EwmState, factor: FloatOrVector, newer_sum: FloatOrVector) -> FloatOrVector:
    """Return `factor`, raised so that `ewm` keeps MIN_DECAY_SUM of the weight of newer points."""
    minimum = select_min(MIN_DECAY_SUM * newer_sum / ewm.decay_sum, 1.0)
    return select(ewm.decay_sum > 0.0, select_max(factor, minimum), factor)


@portable_inline
def apply_decay(ewm: EwmState, factor: FloatOrVector) -> EwmState:
    """Multiply every point's decay weight by `factor`, which should come from `limit_decay`."""
    return EwmState(
        state=scale_weights(ewm.state, factor),
        squared=scale_weights(ewm.squared, factor * factor),
        decay_sum=ewm.decay_sum * factor,
        squared_decay_sum=ewm.squared_decay_sum * factor * factor,
    )


@portable_inline
def merge_ewm(a: EwmState, b: EwmState) -> EwmState:
    return EwmState(
        state=merge_states(a.state, b.state),
        squared=merge_states(a.squared, b.squared),
        decay_sum=a.decay_sum + b.decay_sum,
        squared_decay_sum=a.squared_decay_sum + b.squared_decay_sum,
    )


@portable_inline
def shift_ewm(ewm: EwmState, reference: State) -> EwmSums:
    """Return the shifted sums about a reference line that has unit scale factors."""
    empty = make_zero_sums(reference.n)
    return EwmSums(
        sums=add_state(empty, reference, ewm.state),
        squared=add_state(empty, reference, ewm.squared),
        n=ewm.state.n,
        decay_sum=ewm.decay_sum,
        squared_decay_sum=ewm.squared_decay_sum,
    )


@portable_inline
def add_ewm_point(
    ewm: EwmSums,
    factor: FloatOrVector,
    is_valid: BoolOrMask,
    w: FloatOrVector,
    x: FloatOrVector,
    r: FloatOrVector,
) -> EwmSums:
    """Decay the sums, and add the point in each lane where it is valid."""
    count = select(is_valid, 1.0, 0.0)
    w = select(is_valid, w, 0.0)
    x = select(is_valid, x, 0.0)
    r = select(is_valid, r, 0.0)
    return EwmSums(
        sums=add_point(scale_fields(ewm.sums, factor), w, x, r),
        squared=add_point(scale_fields(ewm.squared, factor * factor), w, x, r),
        n=ewm.n + count,
        decay_sum=ewm.decay_sum * factor + count,
        squared_decay_sum=ewm.squared_decay_sum * factor * factor + count,
    )


@portable_inline
def center_ewm(ewm: EwmSums, reference: State, needs_errors: bool) -> tuple[EwmState, BoolOrMask]:
    """Return the states, and whether they are well conditioned. Only `needs_errors` uses Σf²w."""
    state = squared = center_sums(ewm.sums, reference, ewm.n, reference.invalid_count)
    is_accurate = is_well_conditioned(ewm.sums, state)
    if needs_errors:
        squared = center_sums(ewm.squared, reference, ewm.n, reference.invalid_count)
        is_accurate = is_accurate & is_well_conditioned(ewm.squared, squared)
    return EwmState(state, squared, ewm.decay_sum, ewm.squared_decay_sum), is_accurate


@portable_function
def compute_ewm_correction(ewm: EwmState, options: FitOptions) -> VarianceCorrection:
    """Return the correction for sandwich standard errors, with the effective count (Σf)²/Σf²."""
    state = shift_to_anchor(ewm.state, options)
    squared = shift_to_anchor(ewm.squared, options)
    p2, q2, _ = compute_relative_errors(state, options)
    dx, dy = subtract_centroids(state, squared)
    # Spreads along the line, for which x and y count by how exact each is.
    dispersion = q2 * state.sxx + p2 * compute_syy(state)
    squared_dispersion = q2 * squared.sxx + p2 * compute_syy(squared)
    total_dispersion = squared_dispersion + squared.weight * (q2 * dx * dx + p2 * dy * dy)
    slope_variance_factor = total_dispersion / dispersion
    mean_variance_factor = (
        broadcast_like(dispersion, 0.0) if options.through_origin else squared.weight / state.weight
    )
    effective_count = ewm.decay_sum * ewm.decay_sum / ewm.squared_decay_sum
    offset_moment = select(
        squared_dispersion > 0.0, squared.weight * dx * dispersion / total_dispersion, 0.0
    )
    return VarianceCorrection(
        dof=select_max(count_dof(effective_count, options), 0.0),
        residual_dof=ewm.decay_sum - slope_variance_factor - mean_variance_factor,
        slope_factor=sqrt(slope_variance_factor),
        prediction_factor=sqrt(mean_variance_factor * squared_dispersion / total_dispersion),
        min_variance_offset=-offset_moment / state.weight / state.x_scale,
    )
