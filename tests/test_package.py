import ast
import collections
import graphlib
import importlib
import re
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
    "stages",
    "study",
    "report",
    "strategies",
    "decisions",
    "engine",
    "perturbations",
    "predecessors",
    "calibration",
    "scoring",
    "models",
    "data",
    "storage",
]


def test_imports_point_down_and_never_into_keras_internals():
    for own, path, tree in trees():
        allowed = ORDER[ORDER.index(own) :]
        for node in ast.walk(tree):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            for alias in node.names:
                name = f"{node.module}.{alias.name}" if hasattr(node, "module") else alias.name
                package, part, *_ = [*name.split("."), None]
                assert (package, part) != ("keras", "src"), path
                assert package != "keras_pcs" or part in allowed, path


def test_no_modules_import_each_other_in_a_circle():
    root = Path(keras_pcs.__file__).parent.parent

    def name_of(path):
        return ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")

    modules = {name_of(path): tree for _, path, tree in trees()}
    graph = collections.defaultdict(set)
    for name, tree in modules.items():
        for node in ast.walk(tree):  # Also within functions, and under `TYPE_CHECKING`.
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                source = getattr(node, "module", alias.name)
                member = f"{source}.{alias.name}"
                graph[name] |= {member if member in modules else source} & modules.keys()
    assert sum(map(len, graph.values())) > 500
    graphlib.TopologicalSorter(graph).prepare()  # It raises, and names the circle.


def trees():
    for path in Path(keras_pcs.__file__).parent.glob("*/**/*.py"):
        package = path.relative_to(Path(keras_pcs.__file__).parent).parts[0]
        yield package, path, ast.parse(path.read_text(encoding="utf-8"))


def test_no_module_uses_an_underscored_member_of_another_package():
    defined, used = collections.defaultdict(set), []
    for package, path, tree in trees():
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined[node.name].add(package)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined[node.id].add(package)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                defined[node.attr].add(package)
            elif isinstance(node, ast.Attribute | ast.alias):
                used.append((node.attr if hasattr(node, "attr") else node.name, package, path))
    # A name that no package defines is one of Keras's, which `docs/development.md` lists.
    private = [use for use in used if re.match("_[^_]", use[0]) and defined[use[0]]]
    assert len(private) > 100
    assert [use for use in private if use[1] not in defined[use[0]]] == []


def test_no_two_classes_share_a_name():
    nodes = [node for _, _, tree in trees() for node in tree.body if isinstance(node, ast.ClassDef)]
    counts = collections.Counter(node.name for node in nodes if not node.name.startswith("_"))
    assert [name for name, count in counts.items() if count > 1] == []


def test_importing_loads_nothing_optional():
    # Keras itself imports matplotlib and scikit-learn where it can, so they are hidden from both.
    script = (
        "import sys; sys.modules['matplotlib'] = sys.modules['sklearn'] = None; import keras_pcs;"
        "assert not {'keras_tuner', 'tensorflow_datasets'} & set(sys.modules);"
        "assert keras_pcs.tuner.PredecessorTuner"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_every_public_module_can_be_imported_from():
    for name in keras_pcs.__all__:
        if isinstance(value := getattr(keras_pcs, name), types.ModuleType):
            assert importlib.import_module(f"keras_pcs.{name}") is value
