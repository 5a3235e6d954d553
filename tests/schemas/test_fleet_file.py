import re
from pathlib import Path

import pytest

from crankwatch.common.errors import InputError
from crankwatch.schemas.config.fleet_file import Engine, load_fleet

EXAMPLE = Path(__file__).parents[2] / "examples/fleet.toml"
TYPES = '[types.a]\nstrokes = 2\n[types."big one"]\nfiring_order = [\n  1,\n  2,\n]\n'
MAPPING = '[[mappings]]\ntopic = "p/{engine}"\nfields = { t = "t", rpm = "n" }\n'


@pytest.fixture
def load(tmp_path):
    def load(text, assets=None):
        if assets is not None:
            (tmp_path / "assets.csv").write_bytes(assets.encode())
            text = f'assets = "assets.csv"\n{text}'
        (tmp_path / "fleet.toml").write_bytes(text.encode())
        return load_fleet(tmp_path / "fleet.toml")

    return load


def test_the_example_joins_its_own_engines_with_the_asset_list():
    fleet = load_fleet(EXAMPLE)
    assert list(fleet.engines) == ["bilge-1", "007", "008", "Süd 1"]
    assert fleet.type_of("007").wheel.teeth == 60
    assert (fleet.type_of("bilge-1").strokes, fleet.type_of("7").strokes) == (2, 4)
    assert (fleet.channels_of("bilge-1"), fleet.channels_of("007")) == (("head",), ())


def test_paths_count_from_the_file(load, tmp_path):
    fleet = load('\ufeff[broker]\r\nca_file = "tls/ca.pem"\r\n[types.a]\r\nmodel = "a.model"')
    assert Path(fleet.broker.ca_file) == tmp_path / "tls/ca.pem"
    assert Path(fleet.types["a"].model) == tmp_path / "a.model"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TYPES + "cylnders = 2", "line 8, types.'big one'.cylnders: unknown key: did you mean 'cylinders'?"),
        (TYPES + 'cylinders = "2"', "line 8, types.'big one'.cylinders: expected a whole number, got text"),
        (TYPES + "cylinders = 0", "expected a whole number that is at least 1 and at most 24, got 0"),
        (TYPES.replace("2,", "2.5,"), "line 4, types.'big one'.firing_order[2]: expected a whole number"),
        (TYPES + "cylinders = 3", "line 3, types.'big one': `firing_order` must name each"),
        (TYPES + "strokes = 3", "line 8, types.'big one'.strokes: expected 2 or 4"),
        (TYPES + "wheel = {}", "line 8, types.'big one'.wheel: add `teeth`"),
        (TYPES + '[engines.1]\ntype = "Big one"', "line 9, engines.1.type: no type is named 'Big one': did"),
        ('sites = ["North"]\n[engines.1]\nsite = "Norht"', "line 3, engines.1.site: 'Norht' is not in"),
        ("[engine.1]", "line 1, engine: unknown key: did you mean 'engines'?"),
        ("version = 2", "line 1, version: expected 1"),
        ('assets = "C:\\users"', "write paths with /"),
        ("[broker]\nurl = “mqtt://a”", "(at line 2, column 7): retype the line without the character '“'"),
        ("", "holds no settings"),
        (MAPPING + MAPPING.replace("rpm", "rmp"), "line 6, mappings[2].fields.rmp: 'rmp' is unknown"),
        (MAPPING.replace("rpm", "samples"), "line 1, mappings[1]: nothing gives `rate` or `interval`"),
        (MAPPING.replace("engine", "unit"), "is no topic"),
        (MAPPING + 'values = { engine = "a" }', "`engine` comes from two places"),
    ],
)
def test_a_mistake_is_reported_with_its_place(load, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(text)


def test_a_password_is_refused_and_not_repeated(load):
    with pytest.raises(InputError, match="password_file") as refusal:
        load('[broker]\npassword = "hunter2"')
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    "assets",
    [
        "engine,type,site\n007,a,Süd\n7,,\n",
        "\ufeffsep=;\r\nEngine ;Type;Site;\r\n007;a; Su\u0308d\u200b\xa0;\r\n\r\n7;;;\r\n;;;\r\n",
        'Engine,list of 2026\n\n"site"\t"notes"\t"engine"\t"type"\nSüd\t"two\nlines"\t007\ta\n\t\t7',
    ],
)
def test_asset_lists_as_spreadsheets_save_them(load, assets):
    assert load(TYPES, assets).engines == {"007": Engine("a", "Süd"), "7": Engine()}


@pytest.mark.parametrize(
    ("assets", "message"),
    [
        ("name,type\n1,a", "no header with a column 'engine'"),
        ("engine,typ\n1,a", "column 'typ' looks like 'type'"),
        ("engine,type\n1,a\n2,A", "line 3: no type is named 'A': did you mean 'a'?"),
        ("engine\n1\n1", "line 3: engine '1' is listed twice"),
        ("engine,site\n1,North\n2,north", "'North' and 'north' look like one"),
        ("engine,site\n1,Leeds, UK", "line 2: more cells than the header"),
        ("engine,kW\n1,500\nTotal,500", "line 3: this row has no engine"),
        ('engine,site\n1,"North\n2,South\n', "line break"),
        ("engine,site\n", "no rows"),
    ],
)
def test_a_mistake_in_an_asset_list(load, assets, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(TYPES, assets)
