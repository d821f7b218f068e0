"""Hypothesis profiles. `--hypothesis-profile=long` draws many more examples, at random."""

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("helpers", "strategies")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile(
    "long", settings.get_profile("seeded"), derandomize=False, max_examples=1500, print_blob=True
)
settings.load_profile("seeded")
