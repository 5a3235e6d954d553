import json
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from typer.testing import CliRunner

from crankwatch.cli.main import app
from crankwatch.common.errors import InputError


def run(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def test_report_for_a_period_as_csv(busy, tmp_path):
    run(
        "report",
        busy.folder,
        "--out",
        tmp_path / "x.csv",
        "--last",
        "30m",
        "--site",
        "South",
        "--sheet",
        "verdicts",
    )
    assert (tmp_path / "x.csv").read_text().splitlines()[1] == "broken,misfire,true,0.5"


def test_the_life_of_an_alert_on_the_command_line(busy):
    def status():
        (alert,) = json.loads(run("alerts", busy.folder, "--engine", "worn", "--json"))
        return alert["status"]

    assert run("alerts", busy.folder).startswith("broken-fault  broken  critical fault, open")
    run("shelve", busy.folder, "worn-drift", "--for", "7d")
    assert status() == "shelved"
    run("unshelve", busy.folder, "worn-drift")
    run("acknowledge", busy.folder, "worn-drift", "--note", "seen", "--by", "Jon")
    assert status() == "acknowledged"
    said = run("finding", busy.folder, "worn", "healthy", "--since", "2026-03-01")
    assert "It overrules the drift alert" in said
    run("withdraw", busy.folder, re.search(r"id (\w+)", said)[1])
    run("finding", busy.folder, "worn", "loose tappet", "--since", "2026-03-01T02:30+01:00")
    run("reset", busy.folder, "worn")
    *_, finding, reset = busy.results().scan("actions").sort("time").collect().to_dicts()
    assert (finding["label"], finding["start"], reset["action"]) == ("loose tappet", busy.time(90), "reset")


def test_a_name_cannot_steer_the_terminal(plant):
    plant.alert("a\x1b[2J\nb", 0)
    plant.commit()
    assert len(run("alerts", plant.folder).replace("\x1b", "\n").splitlines()) == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["report", "{}/nowhere", "--out", "x.html"], "is not a folder"),
        (["report", "{}/windows", "--out", "x.html"], "holds no results"),
        (["report", "{}", "--out", "x.html", "--engine", "Worn"], "did you mean 'worn'"),
        (["report", "{}", "--out", "x.html", "--since", "2026-03-01", "--last", "1d"], "one of them"),
        (["shelve", "{}", "worn-drift"], "how long"),
    ],
)
def test_a_mistake_is_named(busy, arguments, message):
    with pytest.raises(InputError, match=message):
        run(*(argument.format(busy.folder) for argument in arguments))


def test_serve_says_where_it_is_and_ends_cleanly(busy):
    command = [Path(sys.executable).with_name("crankwatch"), "serve", busy.folder, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = server.stdout.readline().split()[-1]
            assert address.startswith("http://127.0.0.1:")
            assert "2 of 5 engines need a visit" in httpx.get(address, trust_env=False, timeout=60).text
        finally:
            server.terminate()
    assert server.returncode == 0
