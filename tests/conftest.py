import os
import shutil

import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"
collect_ignore = ["check/backprops"]  # programs to plant bugs in, one of which needs PyTorch

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=150,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["pygraphviz", "dot"])
def back_end(request, monkeypatch):
    """Runs a test once on each way to lay out a graph."""
    if request.param == "pygraphviz":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("dot"):
        pytest.skip("no dot binary, so only the pygraphviz back end is tested")
