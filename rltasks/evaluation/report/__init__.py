"""One offline HTML page on training runs and evaluations.

`runs.py` reduces each folder to JSON of a bounded size, and `page.js` draws it with the inlined plotly.js. Text from
models and tasks is embedded only in that JSON and shown only as text nodes, so it is never interpreted as HTML.
"""

import json
import os
from collections.abc import Iterable
from importlib.resources import files
from pathlib import Path
from string import Template

from rltasks.errors import ConfigError
from rltasks.evaluation.report.runs import read_run

Folder = str | os.PathLike[str]


def write_report(run_dirs: Folder | Iterable[Folder], output: Folder | None = None) -> Path:
    """Write an offline HTML report on training runs or evaluations, and return its path.

    Example:
        >>> write_report(["runs/uniform", "runs/adaptive"], "compared.html")

    Args:
        run_dirs: The folder of a run or an evaluation, finished or not. Give several to compare them.
        output: The file to write, or a folder for report.html. The default is the first of `run_dirs`.
    """
    from plotly.offline import get_plotlyjs

    given = [run_dirs] if isinstance(run_dirs, str | os.PathLike) else run_dirs
    if not (folders := {Path(folder).resolve(): Path(folder) for folder in given}):
        raise ConfigError("A report needs at least one run's folder.")
    parent = Path(os.path.commonpath([folder.parent for folder in folders]))
    runs = [{"name": str(whole.relative_to(parent)), **read_run(folder)} for whole, folder in folders.items()]
    page = {kind: files(__name__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")}
    data = json.dumps(runs, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    html = Template(page["html"]).substitute(style=page["css"], plotly=get_plotlyjs(), data=data, script=page["js"])
    path = Path(output or next(iter(folders.values())))
    path = path / "report.html" if path.is_dir() else path
    if path.exists() and path.suffix.lower() not in (".html", ".htm"):
        raise ConfigError(f"{path} exists, and is not an HTML file. Choose another output.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(html, "utf-8")
    except OSError as error:
        raise ConfigError(f"Can't write {path}: {error.strerror}. Choose another output.") from None
    return path
