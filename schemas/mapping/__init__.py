"""Decodes MQTT payloads, ours and those of other vendors, into messages."""
