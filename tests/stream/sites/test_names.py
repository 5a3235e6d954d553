import pytest

from crankwatch.common.errors import InputError
from crankwatch.fleet import Results, actions
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.tables.history import AppliedRow
from crankwatch.schemas.tables.signal import EngineRow
from crankwatch.storage.parquet import append, create_tables
from crankwatch.stream.sites.names import Names


class Office:
    """Each call is a new start of head office, with a fleet file that may give the engine `e` a site."""

    def __init__(self, results):
        create_tables(results)
        self.results, self.now = results, 1

    def name_at(self, site, listed=None):
        names = Names(Fleet(engines={"e": Engine(site=listed)}), self.results)
        self.now += 1
        names.to_office(site, rows := [EngineRow("e", self.now, None, None)], self.now)
        append(self.results, [*rows, *names.take_new()])
        return rows[0].engine

    def forget(self, applied=True):
        (action,) = actions.forget_engines(Results(self.results), ["e"])
        append(self.results, [AppliedRow(action.id, action.time)] if applied else [])
        self.now = action.time


@pytest.fixture
def office(tmp_path):
    office = Office(tmp_path)
    assert office.name_at("south") == "e"
    return office


def test_a_name_is_not_taken_from_a_site_that_has_the_engine(office, caplog):
    assert office.name_at("north") == "north/e"
    assert "'e' of the site 'north' is called 'north/e'" in caplog.text
    with pytest.raises(InputError, match="to the site 'north', but here it is an engine of 'south'"):
        office.name_at("south", listed="north")
    assert [office.name_at(site, listed="south") for site in ("south", "north")] == ["e", "north/e"]


@pytest.mark.parametrize("is_heard_again", [False, True])
def test_an_engine_does_not_move_until_its_site_has_forgotten_it(office, is_heard_again):
    office.forget(applied=is_heard_again)
    if is_heard_again:
        office.name_at("south")
    with pytest.raises(InputError, match="crankwatch forget"):
        office.name_at("north", listed="north")


def test_an_engine_keeps_its_name_as_it_moves_there_and_back(office):
    for site in ("north", "south"):
        office.forget()
        assert [office.name_at(site, listed) for listed in (site, site, None)] == ["e"] * 3
    assert office.name_at("north") == "north/e"


def test_a_new_engine_at_the_old_site_keeps_a_name_of_its_own(office):
    office.forget()
    assert [office.name_at(site, "north") for site in ("south", "north") * 2] == ["south/e", "e"] * 2
    assert [office.name_at(site) for site in ("south", "north")] == ["south/e", "e"]
