"""Decodes a payload, or a document as JSON, and checks whether it was refused."""

import json

from crankwatch.schemas.config.fleet_file import Fleet
from crankwatch.schemas.config.toml_reader import convert, parse_toml
from crankwatch.schemas.mapping.decoder import Decoder


def decoder_of(mapping_toml, memory=None):
    return Decoder(convert(parse_toml(f"[[mappings]]\n{mapping_toml}"), Fleet), memory)


def decode(decoder, topic, content, arrival_us=0):
    payload = content if isinstance(content, bytes) else json.dumps(content).encode()
    return decoder.decode(topic, payload, arrival_us)


def accepted(decoder, topic, content, arrival_us=0):
    decoded = decode(decoder, topic, content, arrival_us)
    assert decoded.refusals == []
    return decoded.messages


def refused(decoder, topic, content, arrival_us=0):
    decoded = decode(decoder, topic, content, arrival_us)
    assert decoded.messages == []
    [refusal] = decoded.refusals
    return refusal
