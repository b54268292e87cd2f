"""An agent in a harness reaches Rhizo through its own `rhizo-mcp` process. A message between two
such agents is therefore relayed by two more processes than one sent over the daemon's socket.
"""

import json
import statistics
import time

from tests.app.mcp.support import Server
from tests.bench import Figure, megabytes, percentile, sized
from tests.bench._hcom import Hcom
from tests.support.host import Host

TITLE = "Mail through MCP"


def send_to_listener(sender, listener, rounds=500):
    """Milliseconds from writing one server's `send` until the other has written out the mail."""
    for _ in range(sized(rounds)):
        waiting = listener.begin("inbox", "wait")
        time.sleep(0.02)  # for the listener to block
        began = time.perf_counter()
        sending = sender.begin("send", to="worker", subject="subject", body="body")
        assert "From @lead" in listener.result(waiting).text
        yield (time.perf_counter() - began) * 1000
        sender.result(sending)


def first_listing():
    """Milliseconds from starting `rhizo-mcp` in a new home until it has listed its tools."""
    with Host() as host:
        began = time.perf_counter()
        server = Server(host)
        assert server.answer(server.request("tools/list"))["result"]["tools"]
        took = (time.perf_counter() - began) * 1000
        assert not server("list_sessions").is_error
        return took


def run():
    label = "From starting `rhizo-mcp` until it has listed its tools, with no daemon running"
    yield Figure(label, first_listing(), "ms", 200)
    with Host() as host:
        lead, worker = Server(host, "lead"), Server(host, "worker")
        samples = list(send_to_listener(lead, worker))
        ours = statistics.median(samples)
        theirs = statistics.median(Hcom(host, "lead", "worker").latencies("lead", "worker"))
        label = "Delivering a message to a waiting agent"
        yield Figure(f"{label} through MCP, median", ours, "ms")
        yield Figure(f"{label} through MCP, p99", percentile(samples, 0.99), "ms", 10)
        label = "Time to deliver a message with hcom, relative to Rhizo through MCP"
        yield Figure(label, theirs / ours, "times", at_least=2)
        memory = max(megabytes(server.process.pid) for server in (lead, worker))
        yield Figure("Memory of one `rhizo-mcp` process", memory, "MB", 15)
        memory = megabytes(host.status["pid"])
        yield Figure("Memory of the daemon once it serves MCP clients", memory, "MB")
        tools = lead.answer(lead.request("tools/list"))["result"]["tools"]
        size = len(json.dumps(tools, separators=(",", ":"))) / 1000
        yield Figure(f"Size of the definitions of Rhizo's {len(tools)} MCP tools", size, "KB", 10)
