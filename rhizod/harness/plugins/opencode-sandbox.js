// Keeps an unattended OpenCode's own tools to what its commands may do. Rhizo writes rules.js
// beside this file.

import { lstatSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, join, resolve } from "node:path";
import rules from "./rules.js";

const SHOW_CONTENT = ["read", "grep"];
const NEED_NETWORK = ["webfetch", "websearch", "browser"];

export default { id: "rhizo-sandbox", setup };

async function setup(ctx) {
  await ctx.permission.hook("evaluate", (request) => {
    const paths = request.action === "grep" ? [searched(request)] : request.resources;
    request.message = refusal(request.action, paths, ctx.location.directory);
    request.effect = request.message ? "deny" : "allow";
  });
}

// A search's resource is its pattern, and its path is as the model wrote it.
function searched(request) {
  return (request.metadata?.path ?? ".").replace(/^~(?=\/|$)/, homedir());
}

// Say why a tool may not run, or use these files. Undefined if it may.
function refusal(tool, paths, directory) {
  if (tool === "question") return "Nobody is here to answer. Decide for yourself, or send mail.";
  if (NEED_NETWORK.includes(tool) && !rules.network) return "This sandbox has no network.";
  const read = SHOW_CONTENT.includes(tool) ? paths : [];
  const secret = read.find((path) => showsHidden(tool, followLinks(resolve(directory, path))));
  if (secret) return `${secret} holds your user's logins, which this sandbox hides.`;
  const refused = tool === "edit" && paths.find((path) => !mayWrite(resolve(directory, path)));
  if (refused) return `${refused} is outside the sandbox. Write in ${directory}, or in $TMPDIR.`;
}

function showsHidden(tool, path) {
  return rules.hidden.some((each) => isIn(path, each) || (tool === "grep" && isIn(each, path)));
}

function isIn(path, folder) {
  return path === folder || path?.startsWith(folder === "/" ? "/" : `${folder}/`);
}

function mayWrite(path) {
  const real = followLinks(path);
  const holds = (folder) => isIn(real, folder);
  // On Linux /tmp is the agent's own, and whatever is shown there from the real one is read-only.
  const own = process.platform === "linux" && isOwnTemporary(real);
  return (own || rules.writable.some(holds)) && !rules.readOnly.some(holds);
}

function isOwnTemporary(path) {
  if (!path?.startsWith("/tmp/")) return false;
  const entry = path.split("/")[2];
  const [shown, own] = ["/tmp", rules.temporary].map((folder) => find(join(folder, entry)));
  return shown?.ino === own?.ino && shown?.dev === own?.dev;
}

// The real path of a file that may not exist yet. Undefined for a link that leads nowhere.
function followLinks(path) {
  try {
    return realpathSync(path);
  } catch {
    const folder = !find(path) && followLinks(dirname(path));
    return folder ? join(folder, basename(path)) : undefined;
  }
}

function find(path) {
  return lstatSync(path, { throwIfNoEntry: false });
}
