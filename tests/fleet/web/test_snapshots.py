import re

import httpx

from crankwatch.fleet.web import snapshots
from crankwatch.fleet.web.server import serving
from tests.fleet.web.addresses import PAGES
from tests.support.harness import until


def test_a_large_fleet_has_the_same_pages_with_alerts_at_once_and_summaries_soon(studied, monkeypatch):
    studied.commit()
    with (
        serving(studied.folder, port=0) as address,
        httpx.Client(base_url=address, trust_env=False, timeout=60) as client,
    ):

        def pages():
            texts = (client.get(page).raise_for_status().text for page in [*PAGES, "/?site=North"])
            return [re.sub("<.*?>|results, .*? free", "", text) for text in texts]

        def fine():
            (row,) = client.get("/api/engines?engine=fine").json()
            return row["need"], row["running_hours"]

        answers = [client.get(f"/api/{one}").json() for one in ("engines", "coverage", "comparisons")]
        texts, (_, hours) = pages(), fine()
        monkeypatch.setattr(snapshots, "LARGE_FLEET", 1)
        assert [client.get(f"/api/{one}").json() for one in ("engines", "coverage", "comparisons")] == answers
        assert pages() == texts
        studied.run("fine", range(120, 180))
        studied.alert("fine", 179, severity="critical")
        studied.commit()
        assert fine() == ("visit now", hours)
        monkeypatch.setattr(snapshots, "FRESH_S", 0)
        until(lambda: fine() == ("visit now", hours + 1))
