"""The CPU back end: one package for each partitioning, with its kernels beside its driver."""
