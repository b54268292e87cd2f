"""Running the manual's scripts, whose `# =>` lines promise what is printed."""

import re


def run_as_written(host, script):
    printed = host.shell(f"set -eo pipefail\n{script}", env={"RHIZO_AGENT_NAME": "lead"}).out
    promised = re.findall(r"^# => (.*)", script, re.M)
    assert promised
    for line in promised:
        found = re.search(".*?".join(map(re.escape, line.split("…"))), printed)
        assert found, f"{line!r} is not in what was left: {printed!r}"
        printed = printed[found.end() :]
