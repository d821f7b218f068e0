"""Field-major tables of states and results."""
