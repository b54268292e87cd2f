// A plugin's line to the Rhizo daemon. It decides nothing, never throws, and keeps a harness
// waiting for a second at most. Installed by `rhizoctl setup`, which overwrites changes.

import { spawn } from "node:child_process";
import { lstatSync } from "node:fs";
import { connect } from "node:net";
import { dirname } from "node:path";
import { createInterface } from "node:readline";
import place from "./place.js";

const PATIENCE_MS = 1000 * (Number(process.env.RHIZO_HOOK_TIMEOUT) || 1);
const REDIAL_MS = 500;
const RESTART_MS = 10_000;
const MARKS = ["turn_start", "turn_end", "interrupted", "session_end"];

const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => /^(RHIZO_|VALKEY_URL$)/.test(name)),
);

export class Relay {
  #socket;
  #redial;
  #closed = false;
  #startedAt = -Infinity;
  #lastId = 0;
  #calls = new Map();
  // What a daemon must hear when it comes back, by session.
  #starts = new Map();
  #unheardMarks = new Map();

  // `wake({session, text, parcel})` starts a turn, or throws the reason why it cannot.
  // `interrupt({session})` stops one. A `guest` leaves both to a window that has the session.
  constructor({ harness, guest = false, wake, interrupt }) {
    Object.assign(this, { harness, guest, wake, interrupt });
  }

  // Report a session that is to be woken through this relay.
  hold(session, { cwd, replaces }) {
    const event = { kind: "session_start", session, cwd, replaces };
    this.#unheardMarks.delete(session);
    this.report(event);
    this.#starts.set(session, event);
  }

  release(session) {
    this.#starts.delete(session);
    return this.report({ kind: "session_end", session });
  }

  holds(session) {
    return this.#starts.has(session);
  }

  // Resolves to the daemon's answer, or to {} if there is none in time.
  report(event) {
    if (!this.#socket) this.#dial({ mayStart: event.kind !== "session_end" });
    return new Promise((resolve) => {
      let isLate = false;
      const timer = setTimeout(() => ((isLate = true), resolve({})), PATIENCE_MS);
      this.#send(event).then((answer) => {
        clearTimeout(timer);
        if (isLate) this.confirm(answer?.parcel, "The daemon answered too late.");
        resolve(answer ?? {});
      });
    });
  }

  // The model has a parcel or, with `error`, will not get it.
  confirm(parcel, error) {
    if (parcel) this.#call("harness.confirm", { parcel, error: error?.slice(0, 500) });
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#redial);
    this.#socket?.end();
  }

  async #send(event) {
    const { kind, session, cwd } = event;
    const mark = MARKS.includes(kind) && !event.subagent && { kind, session, cwd };
    if (mark) this.#unheardMarks.set(session, mark);
    const { harness, guest } = this;
    const answer = await this.#call("harness.event", { harness, guest, env, event });
    if (answer) delete event.replaces;
    if (answer && this.#unheardMarks.get(session) === mark) this.#unheardMarks.delete(session);
    return answer;
  }

  #call(method, params) {
    if (!this.#socket?.writable) return Promise.resolve();
    const request = { jsonrpc: "2.0", id: ++this.#lastId, method, params };
    const wellFormed = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);
    this.#socket.write(JSON.stringify(request, wellFormed) + "\n");
    return new Promise((resolve) => this.#calls.set(request.id, resolve));
  }

  #dial({ mayStart }) {
    clearTimeout(this.#redial);
    if (this.#closed || isAnotherUsers(dirname(place.socket))) return;
    const socket = (this.#socket = connect(place.socket).unref());
    const lines = createInterface({ input: socket, crlfDelay: Infinity });
    lines.on("line", (line) => this.#receive(line).catch(() => {})).on("error", () => {});
    // A daemon that was stopped on purpose took its socket away. One that crashed left it.
    socket.on("error", ({ code }) => (mayStart || code === "ECONNREFUSED") && this.#startDaemon());
    socket.on("close", () => {
      this.#socket = undefined;
      for (const resolve of this.#calls.values()) resolve();
      this.#calls.clear();
      this.#redial = setTimeout(() => this.#dial({ mayStart: false }), REDIAL_MS).unref();
    });
    for (const event of [...this.#starts.values(), ...this.#unheardMarks.values()]) {
      this.#send(event);
    }
  }

  #startDaemon() {
    if (Date.now() - this.#startedAt < RESTART_MS) return;
    this.#startedAt = Date.now();
    const [program, ...args] = place.start;
    const child = spawn(program, args, { cwd: "/", detached: true, stdio: "ignore" });
    child.on("error", () => {}).unref();
  }

  async #receive(line) {
    const { id, result, method, params } = JSON.parse(line);
    this.#calls.get(id)?.(result);
    this.#calls.delete(id);
    if (method === "harness.interrupt") await this.interrupt(params);
    if (method !== "harness.wake") return;
    try {
      await this.wake(params);
    } catch (error) {
      this.confirm(params.parcel, error?.message || JSON.stringify(error));
    }
  }
}

// A long home path puts the socket under /tmp, where somebody else could have made its folder.
function isAnotherUsers(folder) {
  try {
    return lstatSync(folder).uid !== process.getuid();
  } catch {
    return false;
  }
}
