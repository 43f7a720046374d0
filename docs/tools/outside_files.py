"""A MkDocs hook that brings the README, the changelog and the examples into the site, as they lie outside docs/."""

from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]


def on_files(files: Files, config: Any) -> Files:
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *(ROOT / "examples").rglob("*.*")]:
        files.append(File.generated(config, path.relative_to(ROOT).as_posix(), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Links are written to work in the repository."""
    if "/" in page.file.src_uri:
        return markdown.replace("](../../", "](../")
    return markdown.replace("](docs/", "](").replace("](../", "](")
