// Rhizo's extension for Pi. Installed by `rhizoctl setup`, which overwrites changes.

import { randomUUID } from "node:crypto";
import { homedir } from "node:os";
import { Relay, failure, isSpawnPrompt, opened, outcome } from "./relay.js";

export default function (pi) {
  let ctx;
  let isRunning = false;
  let isFromPerson = false;
  let response, lastFailure, dialog;
  // The arguments of each tool call whose end has yet to be reported.
  const unreported = new Map();

  const relay = new Relay({
    harness: "pi",
    wake({ text, parcel }) {
      if (!ctx.hasUI) throw new Error("Pi is answering a single prompt, and then exits.");
      pi.sendMessage(message({ context: text, parcel }), { triggerTurn: true, deliverAs: "steer" });
    },
    interrupt: () => ctx.abort(),
  });

  const session = () => ctx.sessionManager.getSessionId();
  const report = (kind, fields) =>
    relay.report({ kind, session: session(), cwd: ctx.cwd, tokens: tokens(), ...fields });

  function endTurn(wasAborted) {
    // Pi reports a turn in which the provider failed as settled, not as aborted.
    const ending = wasAborted ? { by_person: true } : lastFailure && { failure: lastFailure };
    if (isRunning) report(ending ? "interrupted" : "turn_end", ending);
    isRunning = false;
    lastFailure = undefined;
  }

  // The total that `/session` shows. A compaction has its count on the entry, not in a message.
  function tokens() {
    let total = 0;
    for (const entry of ctx.sessionManager.getEntries()) {
      const { input, output, cacheRead, cacheWrite } = entry.usage ?? entry.message?.usage ?? {};
      for (const count of [input, output, cacheRead, cacheWrite]) total += Math.round(count) || 0;
    }
    return total;
  }

  pi.on("session_start", (_, context) => {
    ctx = context;
    process.env.PI_SESSION_ID = session();
    const details = { transcript: ctx.sessionManager.getSessionFile() ?? "" };
    relay.hold(session(), { cwd: ctx.cwd, replaces: true, scripted: !ctx.hasUI, details });
  });

  pi.on("session_compact", () => void report("session_start"));

  // Unless Pi is quitting, a new session follows and takes this session's name.
  pi.on("session_shutdown", async ({ reason }) => {
    if (ctx && reason === "quit") await relay.release(session());
    relay.close();
  });

  pi.on("input", ({ source, text }) => {
    isFromPerson = source === "interactive" && !isSpawnPrompt(text);
    if (isRunning && isFromPerson) report("turn_start", { by_person: true });
  });

  pi.on("ui_prompt_start", ({ kind, title }) => {
    // Outside a turn, a custom prompt is probably a menu that the person opened.
    if (kind === "custom" && !isRunning) return;
    dialog = randomUUID();
    const lines = [title || "An extension waits for an answer."];
    report("dialog_opened", opened(kind === "confirm" ? "permission" : "question", dialog, lines));
  });

  pi.on("ui_prompt_end", () => void (dialog && report("dialog_closed", { closes: dialog })));

  pi.on("after_provider_response", (event) => void (response = event));

  pi.on("before_agent_start", async () => {
    isRunning = true;
    const answer = await report("turn_start", { carries: true, by_person: isFromPerson });
    if (answer.context) return { message: message(answer) };
  });

  pi.on("agent_start", () => {
    if (!isRunning) report("turn_start");
    isRunning = true;
  });

  pi.on("tool_call", async (call) => {
    const { denial, parcel } = await report("before_tool", describe(call));
    relay.confirm(parcel);
    if (denial) return { block: true, reason: denial };
  });

  pi.on("tool_result", async (call, { signal }) => {
    unreported.delete(call.toolCallId);
    const fields = { ...describe(call), ...outcome(call.input, call.isError) };
    const answer = await report("after_tool", { ...fields, carries: !signal?.aborted });
    if (answer.context) pi.sendMessage(message(answer), { deliverAs: "steer" });
  });

  pi.on("tool_execution_start", ({ toolCallId, args }) => void unreported.set(toolCallId, args));

  // A call that was invalid or blocked has no `tool_result`.
  pi.on("tool_execution_end", ({ toolCallId, toolName, isError }) => {
    if (!unreported.has(toolCallId)) return;
    report("after_tool", { tool: toolName, ...outcome(unreported.get(toolCallId), isError) });
    unreported.delete(toolCallId);
  });

  // Esc discards a queued message, so only this event shows that the model has the mail.
  pi.on("message_end", ({ message }) => {
    const { role, customType, details, content, stopReason, errorMessage } = message;
    if (customType === "rhizo") relay.confirm(details?.parcel);
    if (role !== "assistant") return;
    const { status, headers } = response ?? {};
    response = undefined;
    const hasFailed = stopReason === "error" && !ctx.signal?.aborted;
    lastFailure = hasFailed ? failure(errorMessage, status, headers?.["retry-after"]) : undefined;
    if (hasFailed) return void report("retrying", { failure: lastFailure });
    for (const { type, text } of content) if (type === "text") report("said", { text });
  });

  pi.on("agent_settled", ({ aborted }) => endTurn(aborted));

  // Before 0.80.4 there is no `agent_settled`.
  pi.on("agent_end", ({ messages }) => {
    const wasAborted = ctx.signal?.aborted || messages.at(-1)?.stopReason === "aborted";
    setTimeout(() => isRunning && ctx.isIdle() && endTurn(wasAborted));
  });
}

function message({ context, parcel }) {
  return { customType: "rhizo", content: context, display: true, details: { parcel } };
}

function describe({ toolName, input }) {
  const edits = ["edit", "write"].includes(toolName) && typeof input?.path === "string";
  // Pi's tools drop a leading "@", and expand "~".
  const paths = edits ? [input.path.replace(/^@/, "").replace(/^~(?=\/)/, homedir)] : [];
  return { tool: toolName, paths };
}
