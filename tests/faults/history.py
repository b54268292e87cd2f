"""What clients asked and were told. Each writes a file of its own, before and after every call."""

import json
import math
import time
from dataclasses import dataclass, field
from typing import Any

from rhizoctl.client import RhizoError


@dataclass
class Call:
    """Unless it was `answered`, the checker assumes that it may or may not have taken effect."""

    client: str
    process: int
    method: str
    params: dict
    began: float
    ended: float = math.inf
    answered: bool = False
    result: Any = None
    refusal: str | None = None

    @property
    def lease(self):
        return self.result.get("lease") or self.result


@dataclass
class History:
    calls: list[Call]
    killed_at: dict[int, float] = field(default_factory=dict)
    jumps: list[tuple[float, float]] = field(default_factory=list)
    has_guests: bool = False

    def answered(self, *methods):
        """The calls of these methods that got something, in the order of their answers."""
        got = (call for call in self.calls if call.method in methods and call.result)
        return sorted(got, key=lambda call: call.ended)


class Recorder:
    def __init__(self, client, path):
        self._client = client
        self._file = path.open("ab", buffering=0)

    def __call__(self, method, **params):
        """The result, or None after an error."""
        self._write(method=method, params=params, began=time.monotonic())
        try:
            result = self._client.call(method, params)
        except RhizoError as error:
            self._write(ended=time.monotonic(), error=error.code)
            time.sleep(0.02)
            return None
        self._write(ended=time.monotonic(), result=result)
        return result

    def note(self, method, began, result):
        """Record as a call's result what came by another way."""
        self._write(method=method, params={}, began=began)
        self._write(ended=time.monotonic(), result=result)

    def _write(self, **entry):
        self._file.write(json.dumps(entry).encode() + b"\n")


def read(folder):
    calls = []
    for path in folder.glob("*.jsonl"):
        client, process = path.stem.split(".")
        *lines, _being_written = path.read_text().split("\n")
        for line in lines:
            entry = json.loads(line)
            if "began" in entry:
                calls.append(Call(client, int(process), **entry))
            else:
                call = calls[-1]
                call.ended, call.refusal = entry["ended"], entry.get("error")
                call.answered, call.result = "result" in entry, entry.get("result")
    return sorted(calls, key=lambda call: call.began)
