"""The manual's columns, fields and examples are those of the product."""

import json
import re
import tomllib
from pathlib import Path

import httpx
import msgspec
import numpy as np
import pytest

from crankwatch import fleet
from crankwatch.fleet.web.api import QUESTIONS
from crankwatch.fleet.web.server import serving
from crankwatch.operators.pipeline import Pipeline
from crankwatch.schemas.config.fleet_file import Engine, Fleet
from crankwatch.schemas.signals import Frame
from crankwatch.schemas.tables import TABLES
from crankwatch.schemas.tables.signal import RejectRow
from crankwatch.schemas.tables.sites import LinkRow
from crankwatch.storage.parquet import append, create_tables

DOCS = Path(__file__).parents[2] / "docs"
RESULTS, API = ((DOCS / f"{name}.md").read_text() for name in ("reference/results", "reference/api"))


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def names(text):
    return re.findall(r"`(\w+)", text)


def test_every_column_of_every_table_is_described():
    described = {
        table: sorted(
            name for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for name in names(cell)
        )
        for table, text in re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", RESULTS, re.MULTILINE | re.DOTALL)
    }
    assert described == {table: sorted(kind.__struct_fields__) for table, kind in TABLES.items()}


def test_every_question_is_described():
    assert {"Results", *re.findall(r"^\| `(\w+)\(results", RESULTS, re.MULTILINE)} == set(fleet.__all__)


def test_the_examples_run_on_what_the_pipeline_writes(tmp_path):
    pipeline = Pipeline(Fleet(engines={"007": Engine(site="North")}))
    start_us, noise = 946_684_800 * 10**6, np.random.default_rng(0).standard_normal(80_000, np.float32)
    pipeline.push(Frame("007", "head", start_us, 10_000.0, noise, rpm=1500.0))
    pipeline.push(Frame("7", "head", start_us, 10_000.0, 0 * noise, rpm=1500.0))
    create_tables(tmp_path)
    append(tmp_path, pipeline.finish())
    made = {}
    for example in blocks(RESULTS, "python"):
        exec(example.replace("DIR", str(tmp_path)), made)
    assert made["levels"].rows() == [("007", 100, pytest.approx(1, abs=0.02)), ("7", 100, 0)]
    assert made["hours"][0] == ("007", "head", pytest.approx(8 / 3600), pytest.approx(1, abs=0.02))
    assert list(made["raised"].engine) == ["7"]
    assert made["windows"].collect().height == made["daily"]["windows"].item() == 100
    (named,) = made["results"].history("models").collect()["features"]
    assert made["features"].collect().columns == ["engine", "channel", "start", *named]
    assert made["worst"]["engine"].to_list() == ["007"]


def test_the_storage_examples_are_fleet_files():
    deleting, moving = (
        msgspec.convert(tomllib.loads(each), Fleet).storage for each in blocks(RESULTS, "toml")
    )
    assert (deleting.retention_days["windows"], moving.archive_days["windows"]) == (30, 7)


def test_the_api_is_as_described(busy):
    busy.run("fine", range(60, 120), channel="block", rms=lambda minute: 1 if minute < 90 else 100)
    busy.rows.append(RejectRow("topic", busy.us(0), "reason"))
    busy.rows.append(LinkRow("elsewhere", busy.us(0), "connected", None, 0, None))
    busy.commit()
    described = dict(re.findall(r"^\| `/api/([\w-]+)` \| (.*)", API, re.MULTILINE))
    assert described.keys() == QUESTIONS.keys()
    with (
        serving(busy.folder, port=0) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):
        for question, fields in described.items():
            answer = client.get(f"/api/{question}").json()
            assert list(answer if question == "disk" else answer[0]) == names(fields)
        last_id = ""
        for line in blocks(API, "json")[0].splitlines():
            line = line.replace("FINDING", last_id).replace("ID", "worn-drift").replace("ENGINE", "worn")
            last_id = client.post("/api/actions", json=json.loads(line)).raise_for_status().json()["id"]
