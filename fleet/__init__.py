"""Queries over the results, and the report and dashboard built on them.

results = Results("demo-results", since="2027-03-01", site="North")
results.scan("windows")   # a lazy polars frame
worst_engines(results)    # the usual questions take a Results and give a DataFrame
"""

from .queries.alerts import alert_history, alert_statistics, open_alerts
from .queries.changes import changes, fleet_changes
from .queries.features import features
from .queries.gaps import coverage
from .queries.history import history
from .queries.links import links
from .queries.period import last
from .queries.quality import disk_use, rejects
from .queries.similar import similar_findings
from .queries.sisters import comparisons, sisters
from .queries.trends import measure_trends, trends
from .queries.usage import fault_hours, running_hours, verdict_hours
from .queries.worklist import worst_engines
from .results import Results

__all__ = [
    "Results",
    "alert_history",
    "alert_statistics",
    "changes",
    "comparisons",
    "coverage",
    "disk_use",
    "fault_hours",
    "features",
    "fleet_changes",
    "history",
    "last",
    "links",
    "measure_trends",
    "open_alerts",
    "rejects",
    "running_hours",
    "similar_findings",
    "sisters",
    "trends",
    "verdict_hours",
    "worst_engines",
]
