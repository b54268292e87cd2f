// A plugin's connection to the Rhizo daemon. It decides nothing, never throws, and keeps a harness
// waiting for a second at most. Installed by `rhizoctl setup`, which overwrites changes.
//
// A `parcel` is the id of a batch of text for the model. The plugin confirms it once delivered.

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { appendFileSync, existsSync, lstatSync, mkdirSync } from "node:fs";
import { connect } from "node:net";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import place from "./place.js";

const TIMEOUT_MS = 1000 * (Number(process.env.RHIZO_HOOK_TIMEOUT) || 1);
const REDIAL_MS = 500;
const RESTART_MS = 10_000;
const IS_OFF = /^\s*(1|true|yes|on)\s*$/i.test(process.env.RHIZO_OFF ?? "");
const BOUNDARIES = ["turn_start", "turn_end", "interrupted", "session_end"];

const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => /^(RHIZO_(?!OFF$)|VALKEY_URL$)/.test(name)),
);

// Pi and OpenCode exit with 0 on SIGTERM, by which Rhizo would think that their user had quit them.
if (process.env.RHIZO_SPAWNED) {
  process.prependOnceListener("SIGTERM", () => {
    if (process.listenerCount("SIGTERM")) process.on("exit", () => (process.exitCode = 143));
    else process.kill(process.pid, "SIGTERM");
  });
}

export class Relay {
  #socket;
  #redial;
  // Settings are often synced to machines without Rhizo.
  #closed = !existsSync(place.program);
  #startedAt = -Infinity;
  #lastId = 0;
  #calls = new Map();
  // Events to send again after a reconnect, by session: its start, and its last turn boundary if
  // the daemon has not acknowledged that.
  #starts = new Map();
  #lastBoundaries = new Map();
  // Dialog events to send again, by `ref`: the opening while the dialog is open, and then the
  // closing until the daemon acknowledges it.
  #dialogs = new Map();

  // `wake({session, text, parcel})` starts a turn, or throws an error that says why it cannot.
  // `interrupt({session})` stops a turn, and `decide({ref, verdict, text})` answers a dialog.
  // A `guest` relay gets these calls only if no window's relay has the session.
  // A `shared` service inherits the variables of whichever run started it, so it ignores RHIZO_OFF.
  constructor({ harness, guest = false, shared = false, wake, interrupt, decide }) {
    this.#closed ||= IS_OFF && !shared;
    Object.assign(this, { harness, guest, wake, interrupt, decide });
  }

  // Report a session that is to be woken through this relay.
  hold(session, fields) {
    const event = { kind: "session_start", session, ...fields };
    this.#lastBoundaries.delete(session);
    this.report(event);
    this.#starts.set(session, { ...event, keeps_context: true });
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
      const goOnWithout = () => {
        if (event.kind === "before_tool" && !this.#closed) noteMissedCheck(event.session);
        resolve({});
      };
      const timer = setTimeout(() => ((isLate = true), goOnWithout()), TIMEOUT_MS);
      this.#send(event).then((answer) => {
        clearTimeout(timer);
        if (isLate) this.confirm(answer?.parcel, "The daemon answered too late.");
        else if (answer) resolve(answer);
        else goOnWithout();
      });
    });
  }

  // Tell the daemon that the model has a batch or, with `error`, will not get it.
  confirm(parcel, error) {
    if (!parcel) return;
    if (!this.#socket) this.#dial({ mayStart: false });
    this.#call("harness.confirm", { parcel, error: error?.slice(0, 500) });
  }

  close() {
    this.#closed = true;
    clearTimeout(this.#redial);
    this.#socket?.end();
  }

  async #send(event) {
    const { kind, session } = event;
    const boundary = BOUNDARIES.includes(kind) && !event.subagent && { ...event, carries: false };
    if (boundary) this.#lastBoundaries.set(session, boundary);
    if (boundary && kind !== "turn_start") {
      this.#dialogs = new Map([...this.#dialogs].filter(([, each]) => each.session !== session));
    }
    if (event.dialog || event.closes) this.#dialogs.set(event.closes ?? event.dialog.ref, event);
    const { harness, guest } = this;
    const answer = await this.#call("harness.event", { harness, guest, env, event });
    if (answer) delete event.replaces;
    if (answer && this.#dialogs.get(event.closes) === event) this.#dialogs.delete(event.closes);
    if (answer && this.#lastBoundaries.get(session) === boundary) {
      this.#lastBoundaries.delete(session);
    }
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
    // A daemon that was stopped on purpose removed its socket. A crashed daemon left it behind.
    socket.on("error", ({ code }) => (mayStart || code === "ECONNREFUSED") && this.#startDaemon());
    socket.on("close", () => {
      this.#socket = undefined;
      for (const resolve of this.#calls.values()) resolve();
      this.#calls.clear();
      this.#redial = setTimeout(() => this.#dial({ mayStart: false }), REDIAL_MS).unref();
    });
    const kept = [this.#starts, this.#lastBoundaries, this.#dialogs];
    for (const event of kept.flatMap((each) => [...each.values()])) this.#send(event);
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
    if (method === "harness.decide") await this.decide(params);
    if (method !== "harness.wake") return;
    try {
      await this.wake(params);
    } catch (error) {
      this.confirm(params.parcel, error?.message || JSON.stringify(error));
    }
  }
}

// Record that a tool ran unchecked. The daemon reads this file, and looks for what the tool
// changed.
function noteMissedCheck(session) {
  const folder = join(dirname(place.socket), "missed");
  try {
    if (isAnotherUsers(dirname(folder))) return;
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    appendFileSync(join(folder, session.replaceAll("/", "-")), `${Date.now()}\n`);
  } catch {}
}

// Convert a provider's error to the daemon's `Failure`, whose text may give a more exact cause.
// `retryAfter` is in seconds.
export function failure(text = "", status, retryAfter) {
  const cause = { 402: "quota", 413: "overflow", 429: "rate_limit" }[status] ?? "api_error";
  const until = retryAfter > 0 && retryAfter < 1e8 ? Date.now() / 1000 + Number(retryAfter) : null;
  return { cause, text, until };
}

// Build the fields that say how a tool call ended. A description changes nothing that a call does.
export function outcome(input, failed) {
  const text = JSON.stringify({ ...input, description: undefined });
  return { digest: createHash("sha256").update(text).digest("hex"), failed: Boolean(failed) };
}

// Build the fields of a `dialog_opened` event. Its id and time stay the same if it is sent again.
export function opened(kind, ref, lines, answerable = false) {
  const text = lines.filter(Boolean).join("\n");
  return { dialog: { kind, ref, id: ref, text, answerable, since: Date.now() / 1000 } };
}

// A long home path puts the socket under /tmp, where somebody else could have made its folder.
function isAnotherUsers(folder) {
  try {
    return lstatSync(folder).uid !== process.getuid();
  } catch {
    return false;
  }
}

// Whether a prompt is the first one of a spawned agent, which a harness takes for its user's.
export function isSpawnPrompt(text) {
  return typeof text === "string" && text.startsWith("[RHIZO]");
}
