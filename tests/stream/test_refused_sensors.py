from crankwatch.schemas.signals import SECOND
from crankwatch.schemas.topics import Source
from crankwatch.stream.refused_sensors import RefusedSensors

HEAD, BLOCK = Source("g", "accel", "head"), Source("g", "accel", "block")


def play(*batches):
    """Each batch is a second's usable and refused sources. Gives the open alerts after each."""
    sensors, alerts, history = RefusedSensors(), {}, []
    for second, (usable, refused) in enumerate(batches):
        for source in refused:
            sensors.refused(source, "`rate` is 0", second * SECOND)
        problems = [problem for source in usable for problem in sensors.used(source, second * SECOND)]
        alerts |= {one.channel: one.message for one in problems + sensors.due(second * SECOND)}
        history.append({channel: message for channel, message in alerts.items() if message})
    return history


def test_a_sensor_whose_messages_are_all_refused_has_an_alert_until_one_is_usable():
    history = play(*[([BLOCK], [HEAD])] * 7, ([HEAD], []))
    assert history == [{}] * 5 + [{"head": "Every vibration message is refused: `rate` is 0"}] * 2 + [{}]


def test_some_bad_messages_among_good_ones_or_two_alone_raise_nothing():
    assert not any(play(*[([], [HEAD] * 9), ([HEAD], [])] * 10))
    assert not any(play(([], [HEAD, HEAD]), *[([], [])] * 20))


def test_other_messages_between_bursts_raise_no_second_alert():
    history = play(*[*[([], [HEAD])] * 20, ([HEAD], [])] * 3, *[([], [HEAD])] * 60)
    assert not any(history[20:63]) and history[-1]


def test_an_alert_for_no_known_channel_is_cleared_by_any():
    history = play(([BLOCK], []), *[([], [Source("g", "accel")])] * 6, ([BLOCK], []))
    assert [list(alerts) for alerts in history[-2:]] == [[None], []]


def test_after_a_restart_the_first_usable_message_clears_the_alert():
    sensors = RefusedSensors()
    assert ("head", "refused", None) in [
        (one.channel, one.cause, one.message) for one in sensors.used(HEAD, 0)
    ]
    assert sensors.used(HEAD, 1) == []
