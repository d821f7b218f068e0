"""Evaluating fitted lines at points, and elementwise functions of their fields."""
