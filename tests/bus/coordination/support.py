import json
from concurrent.futures import ThreadPoolExecutor

from tests.support.host import drain, until


def in_background(function, *args, **kwargs):
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *args, **kwargs)
    pool.shutdown(wait=False)
    return future


def await_line(host, line, length):
    def waiters():
        return json.loads(host.redis().hget(host.key("lease_lines"), line) or "[]")

    until(lambda: len(waiters()) == length, f"{length} in line for {line}")


def await_lease(host, resource):
    def find():
        return next(
            (each for each in host.call("lease.list") if each["resource"] == resource), None
        )

    return until(find, f"a lease on {resource}")


def await_notice(client):
    (notice,) = until(lambda: drain(client), "a notice")
    assert (notice["from"], notice["type"]) == ("rhizo", "notice")
    return f"{notice['subject']}. {notice['body']}"


def lapse(host, resource):
    """Bring a lease's end forward to now, in place of waiting for it."""
    server = host.redis()
    lease = json.loads(server.hget(host.key("leases"), resource)) | {"expires_at": 1}
    server.hset(host.key("leases"), resource, json.dumps(lease))
    server.zadd(host.key("lease_due"), {resource: 1})
    channel = f"{host.env.get('RHIZO_PREFIX', 'rhizo:')}v1:doorbell"
    ring = json.dumps(["test", host.key(""), ["reaper"]])

    def reaped():
        server.publish(channel, ring)
        now = json.loads(server.hget(host.key("leases"), resource) or "{}")
        return now.get("token") != lease["token"]

    until(reaped, f"{resource} to be reaped")
