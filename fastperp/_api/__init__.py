"""The public functions, and the dispatch on where their data are."""
