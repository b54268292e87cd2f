-- Putting a letter in an inbox, once.
--
-- A letter is {agent, id, sender, answers?, record, ttl (ms), limit, force (the name may be
-- unknown)}. Its outcome is stored, duplicate, id_taken, full, unknown or renamed.
local db = require "store/db"
local mailbox = require "mail/mailbox"

-- `agent` is the recipient's entry, `depth` its inbox's, and `is_awaited` that it waits for this.
-- Returns the outcome, and the new depth.
return function(letter, request, agent, depth, is_awaited)
  local earlier = mailbox.load(letter.agent, letter.id)
  if earlier and earlier.sender ~= letter.sender then return "id_taken", depth end
  if earlier then return earlier.request == request and "stored" or "duplicate", depth end
  if not agent and not letter.force then return "unknown", depth end
  if agent and agent.renamed then return "renamed", depth end
  -- Rhizo's own notices get past the limit. So do awaited replies, though a flood of them does not.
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
