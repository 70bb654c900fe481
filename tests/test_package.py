import ast
import subprocess
import sys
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
            if isinstance(node, ast.ImportFrom):
                package, part, *_ = [*node.module.split("."), None]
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
