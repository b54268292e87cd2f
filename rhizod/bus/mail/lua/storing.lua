-- A function that stores a message in an inbox, at most once for each id.
--
-- The incoming message is {agent, id, sender, answers?, record, ttl (ms), limit, force (accept an
-- unknown recipient)}. The outcome is stored, duplicate, id_taken, full, unknown or renamed.
local db = require "store/db"
local mailbox = require "mail/mailbox"

-- `agent` is the recipient's roster entry, and `depth` the size of its inbox. `is_awaited` means
-- that the recipient is waiting for this reply. Returns the outcome, and the new depth.
return function(incoming, request, agent, depth, is_awaited)
  local earlier = mailbox.load(incoming.agent, incoming.id)
  if earlier and earlier.sender ~= incoming.sender then return "id_taken", depth end
  if earlier then return earlier.request == request and "stored" or "duplicate", depth end
  if not agent and not incoming.force then return "unknown", depth end
  if agent and agent.renamed then return "renamed", depth end
  -- Rhizo's own notices ignore the limit. Awaited replies may fill an inbox to twice the limit.
  local limit = incoming.sender == "rhizo" and math.huge or incoming.limit * (is_awaited and 2 or 1)
  if depth >= limit then
    mailbox.expire_due()
    depth = mailbox.depth(incoming.agent)
    if depth >= limit then return "full", depth end
  end
  local message = {
    agent = incoming.agent,
    id = incoming.id,
    sender = incoming.sender,
    answers = incoming.answers,
    request = request,
    position = db.next_position(),
    expires_at = db.now + incoming.ttl,
  }
  mailbox.add(message, incoming.record, "queued")
  mailbox.emit("sent", message)
  return "stored", depth + 1
end
