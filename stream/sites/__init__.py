"""Forwarding between sites and head office. docs/guide/sites.md describes it."""
