// Rhizo's plugin for OpenCode's server, which sees turns and tools. OpenCode 1 calls `server`, and
// OpenCode 2 `setup`. Installed by `rhizoctl setup`, which overwrites changes.

import { Relay, failure, isSpawnPrompt, opened, outcome } from "./relay.js";

const NO_WINDOW = "No OpenCode window shows this session.";
const CLEAN_UP_MS = 2000;
const START_MS = 10_000;

export default { id: "rhizo", server, setup };

async function server({ client, directory }) {
  const get = async (id) => (await client.session.get({ path: { id }, throwOnError: true })).data;
  // These commands have no window to report their sessions, and stay up for the next prompt.
  const isService = ["serve", "web"].includes(process.argv[2]);
  const relay = new Relay({
    harness: "opencode",
    guest: true,
    async wake({ session: id, text, parcel }) {
      if (!isService) throw new Error(NO_WINDOW);
      // With no `agent`, a session in read-only `plan` would move to `build`.
      const { agent } = await get(id);
      const body = { agent, parts: [{ type: "text", text, metadata: { parcel } }] };
      await client.session.promptAsync({ path: { id }, body, throwOnError: true });
    },
    interrupt: ({ session: id }) => client.session.abort({ path: { id } }),
  });
  const turns = new Turns(relay, get, directory);
  const failures = new Map();
  const endings = new Map();
  const show = (message) => message && client.tui.showToast({ body: { message, variant: "info" } });

  // A failed turn goes idle twice, and a prompt sent in between may be lost in the clean-up.
  function noteStatus(id, isIdle) {
    if (isIdle && failures.get(id) === null) {
      return failures.set(id, setTimeout(noteStatus, CLEAN_UP_MS, id, true));
    }
    clearTimeout(failures.get(id));
    const ending = failures.delete(id) ? "interrupted" : "turn_end";
    turns.mark(id, isIdle ? ending : "turn_start", isIdle ? endings.get(id) : {});
    endings.delete(id);
  }

  function noteError(id, { name, data } = {}) {
    const { message, statusCode, responseHeaders: headers } = data ?? {};
    const wasAborted = name === "MessageAbortedError";
    const failed = { failure: failure(message, statusCode, headers?.["retry-after"]) };
    if (name === "ContextOverflowError") failed.failure.cause = "overflow";
    failures.set(id, null);
    endings.set(id, wasAborted ? { by_person: true } : failed);
  }

  // A turn whose context was full goes on once that is compacted.
  function noteCompaction(id) {
    if (endings.get(id)?.failure?.cause === "overflow") failures.delete(id), endings.delete(id);
    turns.report(id, "session_start");
  }

  function noteRetry(id, { message, next }) {
    turns.report(id, "retrying", { failure: failure(message, null, (next - Date.now()) / 1000) });
  }

  function noteSession({ id, parentID, tokens }) {
    turns.count(id, tokens);
    if (isService && !parentID && !relay.holds(id)) relay.hold(id, { cwd: directory });
  }

  return {
    async event({ event: { type, properties } }) {
      const { sessionID: id, status, info, part } = properties ?? {};
      if (type === "session.created" || type === "session.updated") noteSession(info);
      if (type === "session.status") noteStatus(id, status.type === "idle");
      if (type === "session.error" && turns.isRunning(id)) noteError(id, properties.error);
      if (type === "session.status" && status.type === "retry") noteRetry(id, status);
      if (type === "permission.asked") {
        const { permission, patterns, tool } = properties;
        turns.askPermission(id, properties.id, permission, patterns, tool?.callID);
      }
      if (type === "question.asked") turns.ask(id, properties.id, properties.questions);
      if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
        turns.answered(id, properties.requestID);
      }
      if (part?.type === "tool" && part.state?.status === "error") {
        turns.toolFailed(part.sessionID, part.tool, part.state.input);
      }
      if (type === "session.compacted") noteCompaction(id);
      if (type === "session.deleted") relay.release(info.id);
    },

    async "chat.message"({ sessionID }, { message, parts }) {
      for (const { metadata } of parts) relay.confirm(metadata?.parcel);
      const isRhizos = parts.some(({ metadata, text }) => metadata?.parcel || isSpawnPrompt(text));
      const { context: text, parcel, notice } = await turns.begin(sessionID, !isRhizos);
      show(notice);
      if (!text) return;
      const id = `${message.id.replace("msg", "prt")}rhizo`;
      parts.push({ id, sessionID, messageID: message.id, type: "text", text, synthetic: true });
      relay.confirm(parcel);
    },

    "tool.execute.before"({ sessionID, tool, callID }, { args }) {
      turns.noteCall(sessionID, callID, args);
      return turns.guard(sessionID, tool, args);
    },

    async "tool.execute.after"({ sessionID, tool, args }, result) {
      const carries = Boolean(result) && !failures.has(sessionID);
      const failed = tool === "invalid" || hasExitedBadly(result);
      const answer = await turns.afterTool(sessionID, tool, args, { carries, failed });
      const { context: text, parcel, notice } = answer;
      show(notice);
      if (!text) return;
      if (result.content) result.content.push({ type: "text", text });
      else result.output += `\n\n${text}`;
      relay.confirm(parcel);
    },

    async "experimental.text.complete"({ sessionID }, { text }) {
      turns.report(sessionID, "said", { text });
    },

    async "shell.env"({ sessionID }, { env }) {
      if (sessionID) env.OPENCODE_SESSION_ID = await turns.rootOf(sessionID);
    },

    dispose: () => turns.finish(),
  };
}

async function setup(ctx) {
  if (!ctx.session) return; // OpenCode 1 calls this too
  const { directory } = ctx.location;
  const relay = new Relay({
    harness: "opencode",
    guest: true,
    shared: process.argv.includes("--service"),
    wake: () => Promise.reject(new Error(NO_WINDOW)),
    interrupt: ({ session }) => ctx.session.interrupt({ sessionID: session }),
  });
  const get = (sessionID) => ctx.session.get({ sessionID });
  const turns = new Turns(relay, get, directory, { service: String(process.pid) });
  const parcels = new Map();
  const commands = new Map();
  // The tool of each call that has not reached `execute.after`, as a rejected call never does.
  const tools = new Map();

  async function deliver(sessionID, answer) {
    const { context: text, parcel } = await answer;
    if (!text) return;
    const item = { sessionID, text, description: text, metadata: { parcel }, resume: false };
    await ctx.session.synthetic(item).catch((error) => relay.confirm(parcel, String(error)));
  }

  await ctx.session.hook("prompt", ({ sessionID, prompt }) =>
    deliver(sessionID, turns.begin(sessionID, !isSpawnPrompt(prompt?.text))),
  );

  await ctx.tool.hook("execute.before", async ({ sessionID, tool, input }) => {
    await turns.guard(sessionID, tool, input);
    if (tool === "shell") commands.set(input.command, await turns.rootOf(sessionID));
  });

  await ctx.tool.hook("execute.after", ({ sessionID, id, tool, input, status, result }) => {
    commands.delete(input?.command);
    tools.delete(id);
    const failed = status === "error" || result?.metadata?.error || hasExitedBadly(result);
    const carries = !turns.hasEnded(sessionID);
    return deliver(sessionID, turns.afterTool(sessionID, tool, input, { carries, failed }));
  });

  // A subagent's commands would otherwise act under a name of their own.
  await ctx.shell.hook("create.before", ({ command, env }) => {
    if (commands.has(command)) env.RHIZO_SESSION_ID = `opencode:${commands.get(command)}`;
  });

  function follow(type, data) {
    const { sessionID: id, inboxID, item, text, error } = data;
    const failed = () => {
      const described = `${error.message} (${error.type})`;
      return { failure: failure(described, error.status, error.retryAfterMs / 1000) };
    };
    switch (type) {
      case "session.execution.started":
        return turns.mark(id, "turn_start");
      case "session.execution.succeeded":
        return turns.mark(id, "turn_end");
      case "session.execution.interrupted":
        return turns.mark(id, "interrupted", { by_person: true });
      case "session.execution.failed":
        return turns.mark(id, "interrupted", failed());
      case "session.retry.scheduled":
        return turns.report(id, "retrying", failed());
      case "session.usage.updated":
        return turns.count(id, data.tokens);
      case "session.tool.input.started":
        return tools.set(data.id, data.name);
      case "session.tool.success":
        return tools.delete(data.id);
      case "session.tool.failed":
        if (tools.has(data.id)) turns.toolFailed(id, tools.get(data.id), turns.inputOf(id, data.id));
        return tools.delete(data.id);
      case "session.tool.called":
        return turns.noteCall(id, data.id, data.input);
      case "permission.asked":
        return turns.askPermission(id, data.id, data.action, data.resources, data.source?.id);
      case "permission.replied":
        return turns.answered(id, data.requestID);
      case "form.created":
        return turns.ask(id, data.id, data.fields.map(asQuestion));
      case "form.replied":
      case "form.cancelled":
        return turns.answered(id, data.id);
      case "session.text.ended":
        return turns.report(id, "said", { text });
      case "session.compaction.ended":
        return turns.report(id, "session_start");
      case "session.inbox.enqueued":
        return parcels.set(inboxID, item.payload?.metadata?.parcel);
      case "session.inbox.delivered":
        relay.confirm(parcels.get(inboxID));
        return parcels.delete(inboxID);
    }
  }

  const stop = new AbortController();
  (async () => {
    for await (const { type, data } of ctx.event.subscribe({ signal: stop.signal })) {
      const subject = data?.form ?? data;
      if (subject?.sessionID) follow(type, subject);
      if (type === "shell.created") turns.jobBegan(data.info.id, data.info.metadata?.sessionID);
      if (type === "shell.exited" || type === "shell.deleted") turns.jobEnded(data.id);
    }
  })().catch(() => {});

  return () => (stop.abort(), turns.finish());
}

// Reports the sessions of one directory, in order, with a subagent's events under its parent.
class Turns {
  #sessions = new Map();
  // Whether each session is in a turn. Unset until its first event, because OpenCode 2 may load
  // this plugin after a turn has begun.
  #running = new Map();
  #unstarted = new Map();
  // For each session: its root, its total when it was first looked up, and its total now.
  #tokens = new Map();
  #inputs = new Map();
  #refs = new Map();
  // The root session of each running command and subagent.
  #jobs = new Map();
  // For each idle root: the timer that reports its remaining jobs, unless a turn begins first.
  #resuming = new Map();
  #last = Promise.resolve();

  constructor(relay, get, cwd, details = {}) {
    Object.assign(this, { relay, get, cwd, details });
  }

  isRunning(id) {
    return this.#running.get(id) === true;
  }

  hasEnded(id) {
    return this.#running.get(id) === false;
  }

  // Report a prompt. Another plugin may add a prompt that starts no turn, so give up after a while.
  begin(id, by_person) {
    const giveUp = () => this.mark(id, "interrupted");
    if (!this.isRunning(id)) this.#unstarted.set(id, setTimeout(giveUp, START_MS).unref());
    return this.report(id, "turn_start", { carries: true, by_person });
  }

  // Report a turn's start or end once, though OpenCode repeats these events.
  mark(id, kind, fields) {
    clearTimeout(this.#unstarted.get(id));
    this.#unstarted.delete(id);
    if (kind === "turn_start" ? this.isRunning(id) : this.hasEnded(id)) return;
    if (kind === "turn_start") this.jobBegan(id, id);
    else this.#inputs.delete(id), this.jobEnded(id);
    this.report(id, kind, fields);
  }

  jobBegan(job, id) {
    if (id) this.#jobs.set(job, this.rootOf(id));
  }

  // The end of background work normally begins a turn, and the session must not seem idle before.
  // Each end restarts the wait, or an earlier job's timer could fire just before that turn.
  async jobEnded(job) {
    const pending = this.#jobs.get(job);
    this.#jobs.delete(job);
    const root = await pending;
    if (!root || root === job || this.isRunning(root)) return;
    const tell = async () => {
      const background = await this.#background(root);
      if (!this.isRunning(root)) this.report(root, "said", { background });
    };
    clearTimeout(this.#resuming.get(root));
    this.#resuming.set(root, setTimeout(tell, START_MS).unref());
  }

  async #background(root) {
    const jobs = [...this.#jobs].filter(([job]) => job !== root);
    const roots = await Promise.all(jobs.map(([, pending]) => pending));
    return jobs.filter((_, index) => roots[index] === root).map(([job]) => job);
  }

  // Note a session's new total, and report it under the root if it has risen.
  async count(id, tokens) {
    const { root } = await this.#find(id);
    if (this.#raise(id, tokens)) this.report(root, "said");
  }

  #raise(id, tokens) {
    const counts = this.#tokens.get(id);
    if (!counts || sumOf(tokens) <= counts.now) return false;
    counts.now = sumOf(tokens);
    return true;
  }

  // A root's total, with what its subagents have used since they were first seen.
  #total(root) {
    let total = this.#tokens.get(root)?.first;
    if (total === undefined) return undefined;
    for (const each of this.#tokens.values()) if (each.root === root) total += each.now - each.first;
    return total;
  }

  // OpenCode 1 adds a turn's last tokens with no event.
  async #recount(id) {
    await this.#find(id);
    await this.get(id).then(({ tokens }) => this.#raise(id, tokens), () => {});
  }

  noteCall(id, call, input) {
    this.#inputs.set(id, { ...this.#inputs.get(id), [call]: input });
  }

  inputOf(id, call) {
    return this.#inputs.get(id)?.[call];
  }

  // Report a permission request. The request names only what it touches, so add the tool call's
  // input for the person.
  askPermission(id, request, action, resources = [], call) {
    const input = Object.entries(this.inputOf(id, call) ?? {});
    const fields = input.map(([name, value]) => {
      return `${name}: ${typeof value === "string" ? value : JSON.stringify(value)}`;
    });
    fields.sort((a, b) => a.length - b.length);
    const lines = [`${action} ${resources.join(", ")}`, ...fields];
    this.#open(id, request, opened("permission", `${id} ${request}`, lines, true));
  }

  ask(id, request, questions) {
    const lines = questions.flatMap(({ question, options }) => [
      question,
      ...(options ?? []).map(({ label, description }) => `- ${label}: ${description ?? ""}`),
    ]);
    const [{ key = "", type = "string" } = {}] = questions;
    const isPlain = questions.length === 1 && type === "string" && /^\S{0,99}$/.test(key);
    const ref = `${id} ${request} ${isPlain ? key : ""}`;
    this.#open(id, request, opened("question", ref, lines, isPlain));
  }

  answered(id, request) {
    const closes = this.#refs.get(request);
    if (this.#refs.delete(request)) this.report(id, "dialog_closed", { closes });
  }

  #open(id, request, fields) {
    this.#refs.set(request, fields.dialog.ref);
    this.report(id, "dialog_opened", fields);
  }

  async report(id, kind, fields) {
    if (kind === "turn_start") this.#running.set(id, true);
    const isEnd = kind === "turn_end" || kind === "interrupted";
    if (isEnd) this.#running.set(id, false);
    const ending = isEnd ? [this.#background(id), this.#recount(id)] : [undefined];
    const awaited = [this.#find(id), ...ending, this.#last];
    const found = (this.#last = Promise.all(awaited).then((results) => results.slice(0, 2)));
    const [{ root, directory }, background] = await found;
    // OpenCode 2 sends every directory's events to each directory's plugin.
    if (directory !== this.cwd) return {};
    const subagent = root !== id;
    const details = subagent ? { subagent: id } : this.details;
    const event = { kind, session: root, subagent, cwd: directory, details, background };
    return this.relay.report({ ...event, tokens: this.#total(root), ...fields });
  }

  async guard(id, tool, args) {
    const { denial, parcel } = await this.report(id, "before_tool", describe(tool, args));
    this.relay.confirm(parcel);
    if (denial) throw new Error(denial);
  }

  afterTool(id, tool, args, { carries, failed }) {
    const fields = { ...describe(tool, args), ...outcome(args, failed), carries };
    return this.report(id, "after_tool", fields);
  }

  // Report a call that failed with no hook after it. It edited nothing.
  toolFailed(id, tool, args) {
    if (this.isRunning(id)) this.report(id, "after_tool", { tool, ...outcome(args, true) });
  }

  async rootOf(id) {
    return (await this.#find(id)).root;
  }

  async finish() {
    await this.#last;
    this.relay.close();
  }

  #find(id) {
    const lookUp = async () => {
      const { parentID, location, tokens } = await this.get(id);
      const root = parentID ? await this.rootOf(parentID) : id;
      this.#tokens.set(id, { root, first: sumOf(tokens), now: sumOf(tokens) });
      return { root, directory: location?.directory ?? this.cwd };
    };
    const forget = () => (this.#sessions.delete(id), { root: id });
    if (!this.#sessions.has(id)) this.#sessions.set(id, lookUp().catch(forget));
    return this.#sessions.get(id);
  }
}

function hasExitedBadly(result) {
  return (result?.metadata?.exit ?? 0) !== 0 || Boolean(result?.isError);
}

function sumOf(tokens) {
  const { input, output, reasoning, cache } = tokens ?? {};
  const counts = [input, output, reasoning, cache?.read, cache?.write];
  return counts.reduce((sum, each) => sum + (Math.round(each) || 0), 0);
}

function asQuestion(field) {
  return { ...field, question: field.description ?? field.title };
}

function describe(tool, args) {
  const path = ["edit", "write"].includes(tool) && (args?.filePath ?? args?.path);
  const patch = typeof args?.patchText === "string" ? args.patchText : "";
  return { tool, paths: typeof path === "string" ? [path] : [], patch };
}
