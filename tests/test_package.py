import ast
import importlib
import subprocess
import sys
import types
from pathlib import Path

import keras_pcs

# A part imports only from those after it.
ORDER = [
    "paper",
    "tuner",
    "diagnosis",
    "search",
    "report",
    "strategies",
    "evaluation",
    "predecessors",
    "calibration",
    "models",
    "data",
]


def test_imports_point_down_and_never_into_keras_internals():
    root = Path(keras_pcs.__file__).parent
    for path in root.glob("*/*.py"):
        allowed = ORDER[ORDER.index(path.parent.name) :]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                package, part, *_ = [*name.split("."), None]
                assert (package, part) != ("keras", "src"), path
                assert package != "keras_pcs" or part in allowed, path


def test_importing_loads_nothing_optional():
    # Keras itself imports matplotlib where it can, so it is hidden from both.
    script = (
        "import sys; sys.modules['matplotlib'] = None; import keras_pcs;"
        "assert not {'keras_tuner', 'tensorflow_datasets'} & set(sys.modules);"
        "assert keras_pcs.tuner.PredecessorTuner"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_every_public_module_can_be_imported_from():
    for name in keras_pcs.__all__:
        if isinstance(value := getattr(keras_pcs, name), types.ModuleType):
            assert importlib.import_module(f"keras_pcs.{name}") is value
