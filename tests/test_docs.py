"""Each page's Python blocks run in order, as one program, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: file=(\S+))?\n(.*?)^```$", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.name, marks=[pytest.mark.crewai] * (page.stem == "crewai"))
        for page in PAGES
        if "```python" in page.read_text()
    ],
)
def test_examples_run(page, tmp_path):
    program = ""
    for language, file, text in BLOCK.findall(page.read_text()):
        if file:
            (tmp_path / file).write_text(text)
        elif language == "python":
            program += text + "\n"
    (tmp_path / "page.py").write_text(program)
    ran = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert program
    assert ran.returncode == 0, ran.stderr


@pytest.mark.parametrize("page", [*PAGES, ROOT / "ARCHITECTURE.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_no_page_installs_the_project_by_name():
    """It is in no index, where that name could be a stranger's."""
    by_name = re.compile(r"""effectgate\[|pip install ["']?effectgate""")
    assert [page.name for page in PAGES if by_name.search(page.read_text())] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []


def test_the_readme_repeats_the_probes_matrix():
    cells = re.findall(
        r"^(?!parallel).* without +(.*)$", (ROOT / "docs/probes.md").read_text(), re.M
    )
    faults = [[cell == "VIOLATED" for cell in row.split()] for row in cells if row[0] in "Vo"]
    rows = [line.split("|")[2:-1] for line in PAGES[0].read_text().splitlines() if "| ✗" in line]
    assert [["✗" in cell for cell in row] for row in rows] == faults
    assert len(faults) == 8
