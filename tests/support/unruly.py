"""Delivers an orderly stream as a bad gateway would: backlogs, clock steps, reboots, jitter and repeats."""

import random
from dataclasses import dataclass, field
from itertools import groupby

from msgspec.structs import replace

from crankwatch.schemas.signals import SECOND, Frame

TROUBLES = ("none", "loss", "backlog", "repeats", "set back", "set forward", "reboot", "reboot at 1970")
EPISODE_US = 12 * SECOND


@dataclass
class Delivered:
    messages: list = field(default_factory=list)  # each with its own time of arrival
    lost: list = field(default_factory=list)  # frames, as stamped
    troubles: list = field(default_factory=list)


def deliver(messages, seed, troubles=TROUBLES, calm_s=0):
    """Each 12 s after the first `calm_s` get one of the troubles. Frames must carry `index`."""
    chance, result, first_us = random.Random(seed), Delivered(), messages[0].t_us
    counted, jitter_us = chance.random() < 0.5, chance.choice([0, 0, 2_000, 30_000])
    clock_us, first_index, backlog, now_us = 0, 0, [], 0
    for number, episode in groupby(messages, lambda message: (message.t_us - first_us) // EPISODE_US):
        episode = list(episode)
        trouble = chance.choice(troubles) if number * EPISODE_US > calm_s * SECOND else "none"
        is_unset = episode[0].t_us + clock_us < first_us / 2
        if trouble.startswith("set"):
            step_us = round(chance.choice([5, 240, 9 * 3600]) * chance.uniform(1, 1.2) * SECOND)
            clock_us = 0 if is_unset else clock_us + (step_us if "forward" in trouble else -step_us)
        elif trouble.startswith("reboot"):
            episode = [m for m in episode if m.t_us >= episode[0].t_us + 4 * SECOND]
            first_index = next(m.index for m in episode if isinstance(m, Frame))
            clock_us = 3 * SECOND - episode[0].t_us if "1970" in trouble else 0
        stamped = []
        for true in episode:
            message = replace(true, t_us=true.t_us + clock_us)
            if isinstance(message, Frame):
                message.t_us += chance.randint(-jitter_us, jitter_us)
                message.index = message.index - first_index if counted else None
            stamped.append((message, true.t_us))
        result.troubles.append(trouble)
        if trouble == "backlog" and not backlog and not is_unset:
            backlog = [message for message, _ in stamped]
            continue
        if trouble == "loss":
            lost = slice(at := chance.randint(80, 120), at + chance.randint(4, 40))
            result.lost += [message for message, _ in stamped[lost] if isinstance(message, Frame)]
            del stamped[lost]
        elif trouble == "repeats":
            for at in sorted(chance.sample(range(1, len(stamped)), 3), reverse=True):
                again = stamped[max(at - chance.choice([1, 100]), 0) : at]
                stamped[at:at] = [(message, stamped[at][1]) for message, _ in again]
        pace = chance.choice([2, 10, len(backlog)])
        for at, (message, true_us) in enumerate(stamped):
            sent, backlog = ([message, *backlog[:pace]], backlog[pace:]) if at >= 90 else ([message], backlog)
            for each in sent:
                now_us = max(now_us + 1, true_us + SECOND // 5)
                result.messages.append((each, now_us))
    result.messages += [(message, now_us + 1 + at) for at, message in enumerate(backlog)]
    return result
