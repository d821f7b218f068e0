"""Support for optional libraries. Each module is imported on first use."""
