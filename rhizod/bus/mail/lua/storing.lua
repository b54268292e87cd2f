-- A function that stores a message in an inbox, at most once for each id.
--
-- The incoming message is {agent, id, sender, answers?, record, ttl (ms), limit, force (accept an
-- unknown recipient)}. The outcome is stored, duplicate, id_taken, full, unknown or renamed.
local db = require "store/db"
local mailbox = require "mail/mailbox"

-- `agent` is the recipient's roster entry, and `depth` the size of its inbox. `is_awaited` means
-- that the recipient is waiting for this reply. Returns the outcome, and the new depth.
return function(letter, request, agent, depth, is_awaited)
  local earlier = mailbox.load(letter.agent, letter.id)
  if earlier and earlier.sender ~= letter.sender then return "id_taken", depth end
  if earlier then return earlier.request == request and "stored" or "duplicate", depth end
  if not agent and not letter.force then return "unknown", depth end
  if agent and agent.renamed then return "renamed", depth end
  -- Rhizo's own notices ignore the limit. Awaited replies may fill an inbox to twice the limit.
  local limit = letter.sender == "rhizo" and math.huge or letter.limit * (is_awaited and 2 or 1)
  if depth >= limit then
    mailbox.expire_due()
    depth = mailbox.depth(letter.agent)
    if depth >= limit then return "full", depth end
  end
  local message = {
    agent = letter.agent,
    id = letter.id,
    sender = letter.sender,
    answers = letter.answers,
    request = request,
    position = db.next_position(),
    expires_at = db.now + letter.ttl,
  }
  mailbox.add(message, letter.record, "queued")
  mailbox.emit("sent", message)
  return "stored", depth + 1
end
