"""Scripted agents that do as Rhizo's messages say, and know nothing else."""

import re
import threading
from collections import Counter, defaultdict, deque

FRAME = re.compile(r"^- (?:From @|This is from the user).*?^- End of message (\S+)", re.M | re.S)
ASSIGNMENT = re.compile(r"Task '(\S+)' is claimed for you|You hold task '(\S+)'")
RESUMPTION = re.compile(r"You were started again|You take over from")


def commit(harness, task, script="true"):
    """The step that does a task, written as real models write it."""
    return harness.shell(
        f"""{script}
scratch=$(mktemp -d) && cat > "$scratch/note" <<'END'
Work on {task}
END
sort < "$scratch/note" | tee {task}.done && git add -A && git commit -qm "$(cat "$scratch/note")"
"""
    )


class Minds:
    """One mind for all agents. A subclass says what a task takes, and may mend or reject work."""

    mends = {}
    """By the words with which a landing comes back, the script that mends it."""

    def __init__(self):
        self.task, self.requests = {}, Counter()
        self.first_requests = {}
        """By task, the request that first had it."""
        self._lock, self._seen, self._resting = threading.Lock(), set(), defaultdict(lambda: True)
        self._work, self._reviews = defaultdict(deque), defaultdict(deque)
        self._resumptions = Counter()

    def work(self, harness, name, task):
        return [commit(harness, task), harness.tool("land", task=task)]

    def review(self, harness, landing, message):
        return harness.tool("land", action="approve", id=landing)

    def failure(self, harness, name):
        """The API error that answers this agent's request, if any."""

    def of(self, harness):
        def mind(request):
            with self._lock:
                return self._answer(harness, request)

        return mind

    def _answer(self, harness, request):
        name = re.search(r"You are '(\w+)' in project", request.text)[1]
        self._read(harness, name, request)
        if failure := self.failure(harness, name):
            self.requests["refused"] += 1
            return failure
        steps = self._reviews[name] or self._work[name]
        kind = "work" if steps else "for nothing" if self._resting[name] else "to end a turn"
        self.requests[kind] += 1
        self._resting[name] = not steps
        return steps.popleft() if steps else "Done."

    def _read(self, harness, name, request):
        resumptions = list(RESUMPTION.finditer(request.text))
        if resumptions and (found := ASSIGNMENT.search(request.text, resumptions[-1].end())):
            key = (found[1] or found[2], resumptions[-1][0])
            if len(resumptions) > self._resumptions[key]:
                self._resumptions[key] = len(resumptions)
                self._begin(harness, name, key[0])
        for frame in FRAME.finditer(request.text):
            if frame[1] not in self._seen:
                self._seen.add(frame[1])
                self._react(harness, name, frame[0], request)

    def _begin(self, harness, name, task):
        self.task[name] = task
        self._work[name] = deque(self.work(harness, name, task))

    def _react(self, harness, name, message, request):
        if found := ASSIGNMENT.search(message):
            self.task[name] = task = found[1]
            if self.first_requests.setdefault(task, request) is request:  # else it is rework
                self._begin(harness, name, task)
        elif found := re.search(r"Review (land_\w+)", message):
            self._reviews[name].append(self.review(harness, found[1], message))
        elif script := next((each for sign, each in self.mends.items() if sign in message), None):
            self._work[name] += [harness.shell(script), harness.tool("land", task=self.task[name])]
