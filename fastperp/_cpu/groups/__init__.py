"""One fit for each group key."""
