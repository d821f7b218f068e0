"""The command-line interface. It fits only through the public API."""
