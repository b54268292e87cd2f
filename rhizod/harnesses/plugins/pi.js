// Rhizo's extension for Pi. Installed by `rhizoctl setup`, which overwrites changes.

import { homedir } from "node:os";
import { Relay } from "./relay.js";

export default function (pi) {
  let ctx;
  let isRunning = false;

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
    relay.report({ kind, session: session(), cwd: ctx.cwd, ...fields });

  function endTurn(wasAborted) {
    if (isRunning) report(wasAborted ? "interrupted" : "turn_end");
    isRunning = false;
  }

  pi.on("session_start", (_, context) => {
    ctx = context;
    process.env.PI_SESSION_ID = session();
    relay.hold(session(), { cwd: ctx.cwd, replaces: true });
  });

  pi.on("session_compact", () => void report("session_start"));

  // For any other reason a new session follows, and takes this one's name.
  pi.on("session_shutdown", async ({ reason }) => {
    if (ctx && reason === "quit") await relay.release(session());
    relay.close();
  });

  pi.on("before_agent_start", async () => {
    isRunning = true;
    const answer = await report("turn_start", { carries: true });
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
    const answer = await report("after_tool", { ...describe(call), carries: !signal?.aborted });
    if (answer.context) pi.sendMessage(message(answer), { deliverAs: "steer" });
  });

  // Esc discards a message that is still queued, so only this shows that the model has it.
  pi.on("message_end", ({ message: { role, customType, details, content } }) => {
    if (customType === "rhizo") relay.confirm(details?.parcel);
    if (role !== "assistant") return;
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
