import re
from pathlib import Path

import pytest

from crankwatch.common.errors import InputError
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.schemas.tables.alerts import MeasureRow
from tests.support.rig import Rig

GUIDE = (Path(__file__).parents[3] / "docs/guide/alerts.md").read_text().split("## A measure of your own")[1]
FUNCTION, SETTINGS = re.findall(r"```\w+\n(.*?)```", GUIDE, re.DOTALL)[:2]


def fleet_with(folder, function):
    (folder / "measures.py").write_text(function)
    (folder / "fleet.toml").write_text(SETTINGS + '[engines.g1]\ntype = "genset"')
    return load_fleet(folder / "fleet.toml")


def test_the_guides_measure_is_stored_and_watched(tmp_path):
    def knock(samples):
        samples[100] = 9
        return samples

    rig = Rig(fleet=fleet_with(tmp_path, FUNCTION))
    rig.run(90)
    row = [row for row in rig.table(MeasureRow) if row.measure == "crest"][-1]
    assert rig.events == [] and row.expected == pytest.approx(3.6, abs=0.4) and row.margin > 1.5
    rig.run(30, shape=knock)
    assert rig.open == {"drift/measure crest": "warning"}
    rig.run(80)
    assert rig.open == {}


@pytest.mark.parametrize(
    "body", ["1 / 0", "float('nan')", "'text'", "__import__('sys').exit(1)", "samples.fill(0)"]
)
def test_a_measure_that_fails_disturbs_nothing_else(tmp_path, body):
    rig = Rig(fleet=fleet_with(tmp_path, f"def crest_factor(samples, rate_hz, rpm): return {body}"))
    rig.run(30)
    rig.run(20, 3)
    assert rig.open == {"sensor/measure crest": "warning", "drift/change": "critical"}


@pytest.mark.parametrize(("function", "problem"), [("def crest(): pass", "KeyError"), ("def", "SyntaxError")])
def test_a_function_that_is_not_there_is_a_mistake_in_the_fleet_file(tmp_path, function, problem):
    with pytest.raises(InputError, match=f"line 2.*can't be loaded: {problem}"):
        fleet_with(tmp_path, function)
