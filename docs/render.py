"""Build the site in build/site: the README, these pages, the vignettes with their output, and the API reference."""

import contextlib
import inspect
import io
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import tidycv as tc

ROOT = Path(__file__).parent.parent
PAGES = ROOT / "build" / "pages"
VIGNETTES = ("polynomial", "diamonds", "duplicates", "splits", "messy", "selection", "classification", "many_models")
MANUAL = [
    "from-r",
    "resampling",
    "formulas",
    "recipes",
    "models",
    "estimators",
    "choosing",
    "selecting",
    "reporting",
    "judging",
    "calibration",
    "saving",
    "workers",
    "speed",
    "architecture",
]


def vignette(name: str) -> str:
    """Run a percent-format script cell by cell, and give it as Markdown with what each cell printed and plotted."""
    page, names = [], {}
    for cell in re.split(r"^# %%", (ROOT / "vignettes" / f"{name}.py").read_text(encoding="utf-8"), flags=re.M)[1:]:
        marker, body = cell.split("\n", 1)
        if "[markdown]" in marker:
            page.append(re.sub(r"^# ?", "", body, flags=re.M))
            continue
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings(record=True) as caught:
            exec(body, names)
        saved = re.compile(r"^Saved (.*\.png)\n", re.M)
        text = "".join(f"Warning: {w.message}\n" for w in caught if w.category is UserWarning)
        text += saved.sub("", printed.getvalue())
        page += [f"```python\n{body.strip()}\n```", f"```text\n{text}```" if text else ""]
        for path in map(Path, saved.findall(printed.getvalue())):
            shutil.copy(path, PAGES)
            page.append(f"![{path.stem}]({path.name})")
    return "\n\n".join(page)


def entry(name: str, thing: object, level: str = "###") -> str:
    """A heading, the call, and the docstring with its example fenced."""
    text, arrow, example = (inspect.getdoc(thing) or "").partition(">>>")
    call = "(model, data)"
    if not isinstance(thing, tc.Metric):
        parameters = [p.replace(annotation=p.empty) for p in inspect.signature(thing).parameters.values()]
        call = str(inspect.Signature([p for p in parameters if p.name != "self"]))
    parts = [f"{level} {name}", f"```python\n{name}{call}\n```", text, f"```pycon\n>>>{example}\n```" * bool(arrow)]
    if thing in (tc.Rng, tc.Metric, tc.Resample, tc.Candidate, tc.caret.Trained):
        methods = inspect.getmembers(thing, inspect.isfunction)
        parts += [entry(f"{name}.{key}", method, "####") for key, method in methods if key[0] != "_"]
    return "\n\n".join(parts)


def reference() -> str:
    things = {name: getattr(tc, name) for name in tc.__all__ if not inspect.ismodule(getattr(tc, name))}
    things |= {f"caret.{name}": getattr(tc.caret, name) for name in tc.caret.__all__}
    things |= {f"datasets.{name}": getattr(tc.datasets, name) for name in ("cubic", "diamonds")}
    sections: dict[str, list[str]] = {}
    for name, thing in things.items():
        sections.setdefault(thing.__module__.split(".")[1], []).append(entry(name, thing))
    body = (f"## {part}\n\n" + "\n\n".join(entries) for part, entries in sorted(sections.items()))
    return "# API reference\n\nThe examples assume `import polars as pl` and `import tidycv as tc`.\n\n" + "\n\n".join(
        body
    )


def main() -> None:
    shutil.rmtree(PAGES, ignore_errors=True)
    shutil.copytree(ROOT / "docs", PAGES, ignore=shutil.ignore_patterns("*.py", "__pycache__"))
    sys.path.insert(0, str(ROOT / "vignettes"))
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    pages = {"index": re.sub(r"\]\(vignettes/(\w+)\.py", r"](\1.md", readme).replace("](docs/", "](")}
    pages |= {name: vignette(name) for name in VIGNETTES} | {"api": reference()}
    for name, text in pages.items():
        (PAGES / f"{name}.md").write_text(text, encoding="utf-8")
    manual, vignettes = ([f"{name}.md" for name in names] for names in (MANUAL, VIGNETTES))
    settings = PAGES.with_name("mkdocs.yml")
    settings.write_text(
        "site_name: tidycv\ndocs_dir: pages\nsite_dir: site\nuse_directory_urls: false\ntheme: readthedocs\n"
        f"nav: [Start: index.md, Manual: {manual}, Vignettes: {vignettes}, API reference: api.md]\n"
    )
    subprocess.run([sys.executable, "-m", "mkdocs", "build", "--strict", "--quiet", "-f", settings], check=True)
    print("Open build/site/index.html")


if __name__ == "__main__":
    main()
