"""Decorators that list the functions for each back end to compile. They change no function."""

from collections.abc import Callable

# Each listed function, and whether it is inlined into its compiled callers.
PORTABLE_FUNCTIONS: dict[Callable[..., object], bool] = {}


def portable_inline[F: Callable[..., object]](function: F) -> F:
    """List a function that is inlined, and so specialized for each caller's constants."""
    PORTABLE_FUNCTIONS[function] = True
    return function


def portable_function[F: Callable[..., object]](function: F) -> F:
    """List a function for which a call costs less than a copy of its code."""
    PORTABLE_FUNCTIONS[function] = False
    return function
