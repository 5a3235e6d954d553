"""An engine that shares no code with the simulator: a block that rocks on its mounts, with one resonance."""

import numpy as np

from crankwatch.schemas.signals import SECOND, Crank, Frame

RATE_HZ, STEPS = 6400, 720  # of the samples, and of a cycle's torque
FIRING_DEG = {
    "single": [0],
    "twin": [0, 360],
    "twin at 180°": [0, 180],
    "V twin": [0, 270],
    "three": [0, 240, 480],
    "four": [0, 180, 360, 540],
    "six": [0, 120, 240, 360, 480, 600],
    "uneven V6": [0, 90, 240, 330, 480, 570],
    "eight": [0, 90, 180, 270, 360, 450, 540, 630],
}


class RockingEngine:
    """Its injectors differ by a share of the fuel and by a fixed amount, so it is most uneven at idle.

    Its mounts resonate at `mount_hz`. The speed that it states is `speed_error` too high.
    """

    def __init__(self, kind, seed, mount_hz=8.0, speed_error=0.0):
        self.rng = rng = np.random.default_rng(seed)
        self.mount_hz, self.speed_error, self.now_us = mount_hz, speed_error, 1_800_000_000 * SECOND
        self.degrees = (np.arange(STEPS) - np.array(FIRING_DEG[kind])[:, None] + 360) % 720 - 360
        self.shares, self.amounts, self.paths = rng.normal(
            0, [[0.04], [0.025], [0.1]], (3, len(self.degrees))
        )
        self.unbalance, self.unbalance_angle = rng.uniform(0, 0.3), rng.uniform(0, 2 * np.pi)

    def run(self, rpm, load, fuel=1.0, sends_load=False, every_s=2):
        """The messages of two seconds. `fuel` is the share of its fuel that the first cylinder gets."""
        rng, angle, cycles = self.rng, np.radians(self.degrees), int(rpm / 30) + 2
        burnt = (0.15 + 0.85 * load) * (1 + self.shares) + self.amounts
        burnt = burnt * rng.normal(1, 0.03 + 0.07 * (1 - load), (cycles, len(burnt)))
        burnt[:, 0] *= fuel
        squeezed = (1 + 8 * (1 - np.cos(angle))) ** -1.35 * np.sin(angle) * (abs(angle) < np.pi)
        lit = np.clip(self.degrees / 25, 0, 1)
        inertia = -0.045 * (rpm / 1500) ** 2 * np.sin(2 * angle).sum(axis=0)
        torque = ((0.8 + 0.5 * load) * squeezed.sum(axis=0) + inertia) + 2.2 * burnt @ (
            squeezed * lit * (1 + self.paths[:, None])
        )
        torque += 0.1 * self.unbalance * (rpm / 1500) ** 2 * np.sin(angle[0] + self.unbalance_angle)
        knocks = np.sqrt(burnt.clip(0)) @ np.exp(-(((self.degrees - 5) / 4) ** 2))
        places = 6 * rpm * np.arange(4 * RATE_HZ) / RATE_HZ + rng.uniform(0, STEPS)
        torque, knocks = (np.interp(places, np.arange(one.size), one.ravel()) for one in (torque, knocks))
        ratio = np.fft.rfftfreq(len(torque), 1 / RATE_HZ) / self.mount_hz
        rocking = np.fft.irfft(np.fft.rfft(torque) * ratio**2 / (ratio**2 - 1 - 0.15j * ratio))
        noise = np.diff(rng.standard_normal(len(torque) + 1) * np.append(0, 0.15 + knocks))
        samples = (20 * rocking + 3 * noise)[RATE_HZ : 3 * RATE_HZ].astype(np.float32)
        stated = rpm * (1 + self.speed_error), load if sends_load else None
        start_us, self.now_us = self.now_us, self.now_us + every_s * SECOND
        cranks = [Crank("e", start_us + n * SECOND // 2, *stated) for n in range(4)]
        return [*cranks, Frame("e", "x", start_us, RATE_HZ, samples)]
