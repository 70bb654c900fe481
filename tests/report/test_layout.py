import ast
from pathlib import Path

from keras_pcs import report

# A part imports only from those after it.
ORDER = ["comparison", "flat_metrics", "page", "plots", "findings", "text", "compare", "__init__"]


def test_the_parts_of_the_report_import_one_way():
    root, found = Path(report.__path__[0]), set()
    for path in root.rglob("*.py"):
        own = Path(path.relative_to(root).parts[0]).stem
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith(report.__name__):
                found |= {(own, f"{node.module}.{name.name}".split(".")[2]) for name in node.names}
    assert ("text", "compare") in found
    assert [(own, other) for own, other in found if ORDER.index(other) < ORDER.index(own)] == []
