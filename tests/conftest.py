import pytest

from tests import toys


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """An overfitted network with batch norm and dropout. No test changes it."""
    model = toys.network(norm=True, dropout=0.1)
    folder = tmp_path_factory.mktemp("run")
    return toys.train(model, folder, toys.problem(150, 1), toys.problem(600, 2), epochs=30)
