"""Sends alerts to the broker and to webhooks."""
