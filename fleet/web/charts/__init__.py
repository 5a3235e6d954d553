"""The charts of the dashboard and the report."""
