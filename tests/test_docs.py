"""The names, links and commands in the docs exist."""

import pkgutil
import re
from pathlib import Path

import pytest

from crankwatch.cli import commands

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text() for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/**/*.md")]
}
TEXT = "\n".join(PAGES.values())
NOT_MODULES = {"crankwatch.format", "crankwatch.service"}

# What the docs of version 0.1.0 showed.
RELEASED = """
    fleet.Results lab.FaultClassifier lab.FaultFeatures lab.simulator.conditions.Condition
    lab.simulator.engine.SimulatedEngine operators.vmd operators.crank.angles operators.crank.events
    operators.crank.speeds.speed_by_angle schemas.broker.Broker schemas.messages.make_crank
    schemas.messages.make_frame schemas.model.save_model stream.publisher.Publisher
"""


def python_names():
    imports = re.findall(r"from (crankwatch[\w.]*) import ([\w, ]+)", TEXT)
    imported = {f"{module}.{name.strip()}" for module, names in imports for name in names.split(",")}
    quoted = set(re.findall(r"`(crankwatch(?:\.\w+)+)", TEXT)) - NOT_MODULES
    return sorted(imported | quoted | {f"crankwatch.{name}" for name in RELEASED.split()})


@pytest.mark.parametrize("name", python_names())
def test_each_python_name_can_be_imported(name):
    assert pkgutil.resolve_name(name) is not None


def test_each_command_exists_and_is_described():
    named = set(re.findall(r"(?:^|`)crankwatch ([a-z]+)\b", TEXT, re.MULTILINE))
    assert named == {module.name for module in pkgutil.iter_modules(commands.__path__)}


def test_each_link_leads_to_a_page_and_a_heading():
    def headings(text):
        titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        return {"", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles)}

    broken = []
    for page, text in PAGES.items():
        for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or heading not in headings(PAGES.get(target, "")):
                broken.append(f"{page.name}: {file}#{heading}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = {ROOT / file for file in re.findall(r"\]\((docs/[^)#]*md)", PAGES[ROOT / "README.md"])}
    assert listed == set(ROOT.glob("docs/**/*.md"))
