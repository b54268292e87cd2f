"""The fault run's checker, on histories that are small enough to read."""

import pytest

from tests.faults import checker
from tests.faults.history import Call, History


def grant(token, at):
    lease = {"resource": "lock:db", "fencing_token": token, "lease_sec": 3}
    return Call(f"c{token}", token, "lock.acquire", {}, at, at, answered=True, result=lease)


@pytest.mark.parametrize(
    ("early_by", "has_guests", "is_breach"),
    [(0.04, False, False), (0.06, False, True), (0.09, True, False), (0.11, True, True)],
)
def test_only_a_run_with_guests_has_the_wider_slack(early_by, has_guests, is_breach):
    history = History([grant(1, at=0), grant(2, at=3 - early_by)], has_guests=has_guests)
    assert ("one_holder_at_a_time" in checker.breaches(history)) == is_breach
