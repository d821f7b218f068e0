"""The jobs under pytest-benchmark, and a check that both sides of each find the same slopes.

pytest benchmarks
"""

import functools

import numpy as np
import pytest
from jobs import IN_PROCESS

JOBS = [job for section in IN_PROCESS.values() for job in section]
jobs = pytest.mark.parametrize("job", JOBS, ids=lambda job: f"{job.name} {job.size}")


@functools.lru_cache(maxsize=1)
def build_calls(job):
    return job.build(job.size)


@jobs
def test_peers_agree(job):
    fastperp_result, *others = (call()[0] for call in job.build(min(job.size, 40_000)).values())
    assert np.isfinite(fastperp_result).any()
    for peer_result in others:
        if peer_result is not None:
            tolerance = 0.02 if job.name == "robust" else 1e-4
            np.testing.assert_allclose(fastperp_result, peer_result, rtol=tolerance, atol=1e-6)


@pytest.mark.parametrize("side", range(5))
@jobs
def test_speed(benchmark, job, side):
    calls = list(build_calls(job).items())
    if side >= len(calls):
        pytest.skip("no further peer")
    benchmark.group, (benchmark.name, call) = f"{job.name}, {job.size:,} points", calls[side]
    call()
    assert len(benchmark(call))
