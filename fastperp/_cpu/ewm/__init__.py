"""One fit for each exponentially weighted window."""
