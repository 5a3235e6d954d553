import numpy as np
import pytest

from tests.support.real_faults import HEALTHY_FIRST_HALF, alerts_of, runs_to_failure, severities, splices


@pytest.mark.parametrize("matched", [False, True])
def test_real_faults_are_found_with_no_labels_and_healthy_parts_are_quiet(data, matched):
    delays = [
        [row.time - onset_us for row in alerts_of(frames)] for *_, frames, onset_us in splices(data, matched)
    ]
    assert len(delays) == 28 and sum(map(bool, delays)) >= 19
    assert min(min(own) for own in delays if own) >= 0


def test_real_bearings_are_mostly_quiet_in_early_life_and_critical_before_their_end(data):
    runs = {name: severities(alerts_of(frames), times_us) for name, frames, times_us in runs_to_failure(data)}
    assert [levels[-3] for levels in runs.values()] == [2] * 7
    assert np.mean([np.mean(runs[name][: len(runs[name]) // 2] > 0) for name in HEALTHY_FIRST_HALF]) < 0.15
