"""An engine's summary from format 1."""

from typing import Any

from ...operators.running_time import LONGEST_PAUSE_US, RunningTime, Stretch
from ...operators.summary import ChannelSummary, LabelSums, Mean, OpenMinute, Summary


def summary_from_1(old: dict[str, Any]) -> Summary:
    channels, stopped_us = {}, old["stopped_us"]
    for name, (minute_us, end_us, paused_us, labels) in old["channels"].items():
        sums = [LabelSums(*label[:8], *(Mean(*mean) for mean in label[8:])) for label in labels]
        minutes = {minute_us: OpenMinute(minute_us, paused_us, sums)} if sums else {}
        counted = Stretch(end_us - LONGEST_PAUSE_US, end_us, stopped_us is not None and stopped_us >= end_us)
        channels[name] = ChannelSummary(minutes, RunningTime([counted]))
    return Summary(old["engine"], channels)
