// Runs the tools of an unattended Pi in its sandbox. Rhizo writes rules.js beside this file.

import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, dirname } from "node:path";
import { buffer } from "node:stream/consumers";
import {
  createBashToolDefinition,
  createEditToolDefinition,
  createLocalBashOperations,
  createReadToolDefinition,
  createWriteToolDefinition,
  detectSupportedImageMimeTypeFromFile,
} from "@earendil-works/pi-coding-agent";
import rules from "./rules.js";

export default function (pi) {
  const cwd = process.cwd();
  const operations = {
    access: (path) => run('[ -e "$0" ] || { echo "No such file: $0" >&2; exit 1; }', path),
    mkdir: (path) => run('mkdir -p -- "$0"', path),
    readFile: (path) => run('cat -- "$0"', path),
    writeFile: (path, content) => run('cat > "$0"', path, content),
  };
  const reading = {
    access: async (path) => isSavedOutput(path) || operations.access(path),
    readFile: (path) => (isSavedOutput(path) ? readFile(path) : operations.readFile(path)),
    detectImageMimeType: detectSupportedImageMimeTypeFromFile,
  };
  pi.registerTool(createReadToolDefinition(cwd, { operations: reading }));
  pi.registerTool(createBashToolDefinition(cwd, { shellPath: rules.shell }));
  pi.registerTool(createEditToolDefinition(cwd, { operations }));
  pi.registerTool(createWriteToolDefinition(cwd, { operations }));
  pi.on("user_bash", () => ({ operations: createLocalBashOperations({ shellPath: rules.shell }) }));

  // Pi tells a file's type outside the sandbox, where the tools' own /tmp has another name.
  pi.on("tool_call", ({ toolName, input }) => {
    if (toolName !== "read" || !input.path?.startsWith("/tmp/")) return;
    const own = rules.temporary + input.path.slice("/tmp".length);
    if (existsSync(own)) input.path = own;
  });
}

// Whether Pi saved a long output in this file. The sandbox can neither see nor write its folder.
function isSavedOutput(path) {
  return dirname(path) === tmpdir() && basename(path).startsWith("pi-");
}

// Run a script in the sandbox, with `path` as its $0, and return what it prints.
async function run(script, path, input = "") {
  const child = spawn(rules.shell, ["--norc", "-c", script, path]);
  const ended = new Promise((resolve, reject) => child.on("close", resolve).on("error", reject));
  child.stdin.on("error", () => {}).end(input);
  const [code, out, err] = await Promise.all([ended, buffer(child.stdout), buffer(child.stderr)]);
  if (code !== 0) throw new Error(String(err).trim());
  return out;
}
