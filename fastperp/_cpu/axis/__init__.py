"""One fit for each series along the fitted axes."""
