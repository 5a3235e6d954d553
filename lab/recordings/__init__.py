"""Recordings and manifests, read as the messages that their sensors would have sent."""
