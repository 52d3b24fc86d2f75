import pytest
from hypothesis import HealthCheck, settings

from sklearn_subset._search.exact import _explorer

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rounds(monkeypatch):
    """Share even a short search among the workers, and note each round."""
    seen, run_tasks = [], _explorer.run_tasks

    def noting(*arguments, **options):
        seen.append(arguments)
        return run_tasks(*arguments, **options)

    monkeypatch.setattr(_explorer, "_WORK_ALONE", 0)
    monkeypatch.setattr(_explorer, "run_tasks", noting)
    return seen
