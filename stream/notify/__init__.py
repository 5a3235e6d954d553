"""Sends alerts to people, to webhooks and to the broker."""
