// Rhizo's plugin for an OpenCode window. Only a window knows which sessions the user has open, so
// it holds and wakes them, and they end with it. OpenCode 1 calls `tui`, and OpenCode 2 `setup`.
// Installed by `rhizoctl setup`, which overwrites changes.

import { randomUUID } from "node:crypto";
import { parseArgs } from "node:util";
import { createEffect, createRoot } from "solid-js";
import { Relay, isSpawnPrompt } from "./relay.js";

export default { id: "rhizo", tui, setup };

async function tui({ client, route, state, renderer, lifecycle }) {
  const call = async (method, params) =>
    (await client.session[method](params, { throwOnError: true })).data;
  async function prompt(sessionID, text, metadata) {
    // With no `agent`, a session in read-only `plan` would move to `build`.
    const { agent } = await call("get", { sessionID });
    await call("promptAsync", { sessionID, agent, parts: [{ type: "text", text, metadata }] });
  }
  const stop = watch(renderer, {
    directory: () => state.path.directory,
    shown: () => route.current.name === "session" && route.current.params.sessionID,
    info: (id) => state.session.get(id),
    isOpen: (id) => (state.session.status(id)?.type ?? "idle") !== "idle",
    async create({ agent, model }) {
      const { id } = await call("create", { agent, model });
      route.navigate("session", { sessionID: id });
    },
    // `promptAsync` returns before the turn has begun, so the server's plugin confirms the mail.
    mayDropPrompts: true,
    prompt,
    interrupt: (sessionID) => call("abort", { sessionID }),
    permit: (_, requestID, reply, message) =>
      client.permission.reply({ requestID, reply, message }),
    answer: (_, requestID, __, text) => client.question.reply({ requestID, answers: [[text]] }),
  });
  lifecycle.onDispose(stop);
  // OpenCode 1 ignores `--prompt` when it resumes a session, as `rhizoctl spawn` has it do.
  const { session, prompt: text } = commandLine();
  if (session && isSpawnPrompt(text)) prompt(session, text).catch(() => {});
}

function setup(ctx) {
  const { client, data, ui } = ctx;
  return watch(ctx.renderer, {
    directory: () => ctx.location?.directory,
    shown: () => ui.router.current().sessionID,
    info: (id) => data.session.get(id),
    isOpen: (id) =>
      ui.tabs.list().some((tab) => tab.sessionID === id) || data.session.status(id) === "running",
    async create({ agent, model }) {
      const { providerID, modelID: id, variant } = ui.model.current() ?? {};
      const location = { directory: ctx.location.directory };
      const session = await client.session.create({
        agent,
        model: id ? { providerID, id, variant } : model,
        location,
      });
      ui.router.navigate({ type: "session", sessionID: session.id });
    },
    prompt: (sessionID, text, metadata) =>
      client.session.synthetic({ sessionID, text, metadata, description: text }),
    interrupt: (sessionID) => client.session.interrupt({ sessionID }),
    permit: (sessionID, requestID, decision, message) =>
      client.permission.reply({ sessionID, requestID, decision, message }),
    answer: (sessionID, formID, field, text) =>
      client.session.form.reply({ sessionID, formID, answer: { [field]: text } }),
  });
}

// Report the sessions that a window shows, and wake them. `window` hides the version's API.
// Returns a function that stops watching.
function watch(renderer, window) {
  let held = [];
  // The start screen has no session until its first prompt, so it gets a made-up id.
  let start = { id: null, isTouched: false, choices: choicesOnCommandLine() };

  const relay = new Relay({
    harness: "opencode",
    async wake({ session, text, parcel }) {
      if (session === start.id) return leaveStartScreen();
      await window.prompt(session, text, { parcel });
      if (!window.mayDropPrompts) relay.confirm(parcel);
    },
    interrupt: ({ session }) => window.interrupt(session),
    decide({ ref, verdict, text }) {
      const [session, id, field] = ref.split(" ");
      if (!id.startsWith("per")) return window.answer(session, id, field, text);
      // With no message, a rejection ends the turn.
      if (verdict === "deny") return window.permit(session, id, "reject", text || "Denied.");
      return window.permit(session, id, "once");
    },
  });

  // Always throws, to give the mail back. The daemon wakes the new session once it is reported.
  function leaveStartScreen() {
    // The user may have a draft there, or have chosen an agent with fewer permissions.
    if (start.isTouched) throw new Error("The user is writing the first prompt in this window.");
    start.opening ??= window.create(start.choices).catch(() => (start.opening = undefined));
    throw new Error("OpenCode is opening a session.");
  }

  function rootOf(id) {
    const parent = window.info(id)?.parentID;
    return parent ? rootOf(parent) : id;
  }

  function follow() {
    const id = window.shown();
    const cwd = window.directory();
    if (!cwd || (id && !id.startsWith("ses"))) return; // `--continue` begins with a dummy id
    const open = held.filter((each) => each !== start.id && window.isOpen(each));
    if (!id && !open.length && !held.includes(start.id)) {
      const { agent, model } = window.info(held.at(-1)) ?? start.choices;
      start = { id: `window-${randomUUID()}`, isTouched: false, choices: { agent, model } };
    }
    const shown = id ? rootOf(id) : (open.at(-1) ?? start.id);
    const gone = held.filter((each) => each !== shown && !open.includes(each));
    if (!held.includes(shown)) relay.hold(shown, { cwd, replaces: gone.at(-1) });
    for (const each of gone) relay.release(each);
    held = [...open.filter((each) => each !== shown), shown];
  }

  const touch = () => (start.isTouched = true);
  for (const input of ["keypress", "paste"]) renderer.keyInput.prependListener(input, touch);
  const dispose = createRoot((dispose) => (createEffect(follow), dispose));

  return async () => {
    dispose();
    for (const input of ["keypress", "paste"]) renderer.keyInput.off(input, touch);
    await Promise.all(held.map((each) => relay.release(each)));
    relay.close();
  };
}

function commandLine() {
  const text = { type: "string" };
  const options = { agent: text, model: { ...text, short: "m" }, session: text, prompt: text };
  return parseArgs({ args: process.argv.slice(2), options, strict: false }).values;
}

function choicesOnCommandLine() {
  const { agent, model } = commandLine();
  const [providerID, ...id] = model?.split("/") ?? [];
  return { agent, model: model && { providerID, id: id.join("/") } };
}
