"""Rolling windows with a fixed point count, from shifted sums."""
