import importlib
from pathlib import Path

import pytest
from matplotlib import pyplot

from tests import archives


@pytest.fixture
def example(monkeypatch, tmp_path):
    """Imports a module of `examples`, which then runs offline in a folder of its own."""
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    monkeypatch.chdir(tmp_path)
    archives.offline(monkeypatch, tmp_path)
    pyplot.switch_backend("agg")
    yield importlib.import_module
    pyplot.close("all")
