"""One fit for each rolling window."""
