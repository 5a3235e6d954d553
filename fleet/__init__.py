"""Queries over the results, and the report and dashboard built on them.

results = Results("demo-results", since="2027-03-01", site="North")
results.scan("windows")   # a lazy polars frame
worst_engines(results)    # the usual questions take a Results and give a DataFrame
"""

from .alerts import alert_history, alert_statistics, open_alerts
from .compare import changes, fleet_changes, sisters
from .gaps import coverage
from .quality import disk_use, rejects
from .results import Results, features
from .summaries import last
from .usage import fault_hours, running_hours, trends, verdict_hours
from .worklist import worst_engines

__all__ = [
    "Results",
    "alert_history",
    "alert_statistics",
    "changes",
    "coverage",
    "disk_use",
    "fault_hours",
    "features",
    "fleet_changes",
    "last",
    "open_alerts",
    "rejects",
    "running_hours",
    "sisters",
    "trends",
    "verdict_hours",
    "worst_engines",
]
