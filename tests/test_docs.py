"""The examples in the README and the manual run, and print what the pages say they do."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import matplotlib
import pytest

import fastperp
from fastperp._cli.main import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

matplotlib.use("agg")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_and_links(page, tmp_path, monkeypatch, capsys):
    if page.name == "spark.md":
        pytest.importorskip("pyspark")
        monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text(encoding="utf-8"), {}
    for language, code in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", text):
        if language == "text":
            assert capsys.readouterr().out == code
        elif language == "python":
            exec(code, names)
        for command in re.findall(r"(?m)(?:^|&& )fastperp (.*)", code if language == "sh" else ""):
            assert main(shlex.split(command)) == 0
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists()


def test_the_reference_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in fastperp.__all__ if f"`{name}`" not in text] == []
    for kind in (fastperp, fastperp.kernels, fastperp.Fit, fastperp.Moments):
        names = [name for name in getattr(kind, "__all__", dir(kind)) if not name.startswith("_")]
        assert [name for name in names if not getattr(kind, name).__doc__] == []
