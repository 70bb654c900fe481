"""MkDocs hooks that make the README the site's first page, so that its text has one source."""

from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> Files:
    root = Path(config.docs_dir).parent
    readme = (root / "README.md").read_text(encoding="utf-8")
    readme = readme.replace("](docs/", "](").replace("](LICENSE)", "](LICENSE.txt)")
    files.append(File.generated(config, "index.md", content=readme))
    files.append(File.generated(config, "LICENSE.txt", abs_src_path=str(root / "LICENSE")))
    return files


def on_page_markdown(markdown: str, **_: Any) -> str:
    return markdown.replace("../README.md", "index.md")
