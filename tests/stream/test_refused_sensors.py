from collections import Counter

from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.topics import Source
from crankwatch.stream.refused_sensors import RefusedSensors

HEAD, BLOCK = Source("g", "accel", "head"), Source("g", "accel", "block")


def play(*batches):
    """Each batch is a second's usable and refused sources. Gives the open alerts after each."""
    sensors, alerts, history = RefusedSensors(), {}, []
    for second, (usable, refused) in enumerate(batches):
        problems = sensors.note(Counter(usable), [(one, "`rate` is 0") for one in refused], second * SECOND)
        alerts |= {one.channel: one.message for one in problems + sensors.due(second * SECOND)}
        history.append({channel: message for channel, message in alerts.items() if message})
    return history


def test_a_sensor_whose_messages_are_all_refused_has_an_alert_until_one_is_usable():
    history = play(*[([BLOCK], [HEAD])] * 7, ([HEAD], []))
    assert history == [{}] * 5 + [{"head": "Every vibration message is refused: `rate` is 0"}] * 2 + [{}]


def test_some_bad_messages_among_good_ones_or_two_alone_raise_nothing():
    assert not any(play(*[([], [HEAD] * 9), ([HEAD], [])] * 10))
    assert not any(play(([], [HEAD, HEAD]), *[([], [])] * 20))


def test_an_alert_for_no_known_channel_is_cleared_by_any():
    history = play(([BLOCK], []), *[([], [Source("g", "accel")])] * 6, ([BLOCK], []))
    assert [list(alerts) for alerts in history[-2:]] == [[None], []]


def test_after_a_restart_the_first_usable_message_clears_the_alert():
    sensors = RefusedSensors()
    assert ("head", "refused", None) in [
        (one.channel, one.cause, one.message) for one in sensors.note(Counter([HEAD]), [], 0)
    ]
    assert sensors.note(Counter([HEAD]), [], 1) == []
