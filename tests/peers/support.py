"""Paired hosts, a network between them that can fail, and a peer that a test scripts."""

import json
import socket
import ssl
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from wsproto import ConnectionType, WSConnection, events

from rhizod.peers.transport import _identity
from rhizod.peers.transport.codes import Code
from rhizod.peers.transport.endpoints import Endpoint
from rhizod.peers.transport.handshake import PROTOCOL
from tests.support.host import WAIT_TIMEOUT, until


def open_gateway(host, name, listen="127.0.0.1:0", advertise=None, **gateway):
    config = Path(host.home.config, "config.toml")
    config.parent.mkdir(parents=True, exist_ok=True)
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in gateway.items())
    config.write_text(f'hostname = "{name}"\n\n[gateway]\n{keys}')
    return host.call("gateway.configure", mode="lan", listen=listen, advertise=advertise)


def pair_up(inviter, joiner, **terms):
    return joiner.call("peers.join", code=inviter.call("peers.invite", **terms)["code"])


def peer(host, name):
    return next(each for each in host.call("peers.list", all=True) if each["name"] == name)


def await_state(host, name, state):
    until(lambda: peer(host, name)["state"] == state, f"{name} to be {state}")


def receive(client):
    message = client.call("mail.receive", timeout=WAIT_TIMEOUT)
    client.call("mail.confirm", id=message["id"])
    return message


def port_of(endpoint):
    return int(endpoint.rpartition(":")[2])


class Network:
    """A loopback relay to the port `target`, which can be cut.

    `carried` keeps the relayed bytes.
    """

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.endpoint = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self.target = None
        self.is_up = True
        self.swallows = set()
        """Directions in which bytes vanish: "there", "back" or both."""
        self.carried = bytearray()
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._sockets.append(self._listener)
        self.cut()

    def cut(self):
        self.is_up = False
        while self._sockets:
            _close(self._sockets.pop())

    def heal(self):
        self.is_up, self.swallows = True, set()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.socket()
                if not self.is_up or far.connect_ex(("127.0.0.1", self.target)):
                    near.close(), far.close()
                    continue
                self._sockets += [near, far]
                for way in ((near, far, "there"), (far, near, "back")):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, sink, direction):
        with suppress(OSError):
            while (data := source.recv(65536)) and self.is_up:
                if direction not in self.swallows:
                    self.carried += data
                    sink.sendall(data)
        if direction not in self.swallows:
            _close(sink)


def _close(each):
    with suppress(OSError):
        each.shutdown(socket.SHUT_RDWR)
    each.close()


class Closed(Exception):
    """The connection closed. The argument is the WebSocket close code, if one came."""


class Channel:
    """A blocking WebSocket that shares no code with the daemon's."""

    def __init__(self, plain, context):
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = context.wrap_socket(plain)
        self._protocol = WSConnection(ConnectionType.CLIENT)
        self._last_id = 0
        self._put(events.Request("test", "/"))
        self._next(events.AcceptConnection)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def write(self, frame):
        self._put(events.BytesMessage(frame))

    def read(self):
        data = b""
        while not (event := self._next(events.BytesMessage)).message_finished:
            data += event.data
        line, _, attachment = (data + event.data).partition(b"\n")
        return json.loads(line) | {"attachment": attachment}

    def call(self, method, attachment=b"", /, **params):
        """Call a method of the daemon, and return its result or its error's code."""
        self._last_id += 1
        line = json.dumps({"id": self._last_id, "method": method, "params": params})
        self.write(b"%b\n%b" % (line.encode(), attachment))
        while "method" in (answer := self.read()) or answer["id"] != self._last_id:
            pass
        self.last = answer
        return answer["error"]["data"]["code"] if "error" in answer else answer["result"]

    def answer(self, method, result=None, attachment=b"", **line):
        """Answer the daemon's next call, and return it."""
        call = self.read()
        assert call["method"] == method
        text = json.dumps({"id": call["id"], "result": result, **line})
        self.write(b"%b\n%b" % (text.encode(), attachment))
        return call

    def await_close(self):
        try:
            while True:
                self.read()
        except Closed as closed:
            return closed.args[0]

    def _put(self, event):
        with suppress(ConnectionError, ssl.SSLError):
            self.socket.sendall(self._protocol.send(event))

    def _next(self, kind):
        while True:
            for event in self._protocol.events():
                if isinstance(event, kind):
                    return event
                if isinstance(event, events.CloseConnection):
                    raise Closed(event.code)
            try:
                data = self.socket.recv(65536)
            except (ConnectionError, ssl.SSLError):
                data = b""
            if not data:
                raise Closed(None)
            self._protocol.receive_data(data)


class Puppet:
    """A scripted peer: a host with a key of its own and no daemon."""

    def __init__(self, host, name="puppet", connect=socket.create_connection):
        self.identity = _identity.Identity(_identity.generate())
        listening = Endpoint.parse(host.call("gateway.status")["listen"])
        self.port = listening.port
        self.connect = partial(connect, (listening.host, listening.port), WAIT_TIMEOUT)
        self.hostname = name
        self.invitation = "0" * 16
        self.protocol = PROTOCOL

    def dial(self, *, anonymous=False):
        context = self.identity.anonymous if anonymous else self.identity.client
        return Channel(self.connect(), context)

    def greeting(self):
        fields = {"hostname": self.hostname, "endpoint": None, "silence_limit": 3600}
        return {"protocol": self.protocol, "invitation": self.invitation, **fields}

    def introduce(self, code, certificate=None):
        with self.dial(anonymous=True) as channel:
            certificate = certificate or self.identity.certificate
            return channel.call("pair.introduce", ticket=ticket(code), certificate=certificate)

    def join(self, code):
        """Pair by an invitation, and return the inviter's greeting or the error's code."""
        if (introduced := self.introduce(code)) is not True:
            return introduced
        self.invitation = ticket(code)["id"]
        with self.dial() as channel:
            return channel.call("pair.join", ticket=ticket(code), greeting=self.greeting())

    def link(self):
        channel = self.dial()
        assert channel.call("pair.link", **self.greeting())["protocol"] == PROTOCOL
        return channel


def ticket(code):
    parsed = Code.parse(code)
    return {"id": parsed.id, "secret": parsed.secret}


def delivery(project, to, **fields):
    """Return valid parameters for `mail.deliver`, with `fields` overriding them."""
    return {
        "id": "msg_1",
        "sender": "mole",
        "sender_project": project,
        "to": to,
        "to_project": None,
        "type": "task",
        "subject": "subject",
        "timestamp": "2026-01-02T03:04:05Z",
        "reply_to": None,
        "urgency": "soon",
        "age": 0,
        "lifetime": 600,
    } | fields
