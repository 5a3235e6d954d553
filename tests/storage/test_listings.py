import polars as pl
import pytest

from crankwatch.common.errors import InputError
from crankwatch.schemas.config.fleet_file import load_fleet
from crankwatch.storage.listings import write_listings

FLEET = """
time_zone = "Europe/Berlin"
time_zones = { South = "Africa/Lagos" }
engines = { a = { type = "twin", site = "South" }, b = {} }

[types.twin]
firing_order = [1, 2]
tdc_deg = 10
limits.velocity_mm_s = { critical = 28 }
by_channel.block.limits.velocity_mm_s = { warning = 9 }

[[mappings]]
topic = "plant/{engine}/{channel}"
fields = { t = "t", rate = "rate", samples = "x" }
"""


def loaded(tmp_path, text):
    (tmp_path / "fleet.toml").write_text(text)
    return load_fleet(tmp_path / "fleet.toml")


def test_the_results_get_what_their_readers_need_of_the_fleet_file(tmp_path):
    write_listings(tmp_path, loaded(tmp_path, FLEET), ["a", "b", "unlisted"])
    listings, limits = (pl.read_parquet(tmp_path / f"{name}/*/*.parquet") for name in ("listings", "limits"))
    assert listings.sort("engine").drop("time").rows() == [
        ("a", "twin", "South", "Africa/Lagos", ["plant/a/+"], 720, ["1", "2"], [30, 390], True),
        ("b", None, None, "Europe/Berlin", ["plant/b/+"], 720, [], [], True),
    ]
    assert limits.drop("time").rows() == [
        ("a", None, "velocity", None, 28),
        ("a", "block", "velocity", 9, None),
    ]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("Europe/Berlin", "Europe/Berln", "did you mean 'Europe/Berlin'"),
        ("{ South", "{ Suoth", "did you mean 'South'"),
    ],
)
def test_a_mistaken_time_zone_or_site_is_named(tmp_path, right, wrong, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, FLEET.replace(right, wrong))
