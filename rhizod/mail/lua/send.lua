-- Put a letter in an inbox, once.
--
-- A        agent, id, sender, answers?, record, ttl (ms), limit, force (the name may be unknown)
-- Returns  {outcome, card, alive, listening, depth}; the outcome is stored, duplicate, id_taken,
--          full, unknown or renamed
local db = require "store/db"
local roster = require "agents/roster"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

local agent, earlier = db.load(K.agents, A.agent), mailbox.load(A.agent, A.id)
local depth = mailbox.depth(A.agent)

local function store()
  if earlier and earlier.sender ~= A.sender then return "id_taken" end
  if earlier then return earlier.request == db.request and "stored" or "duplicate" end
  if not agent and not A.force then return "unknown" end
  if agent and agent.renamed then return "renamed" end
  if depth >= A.limit then
    mailbox.expire_due()
    depth = mailbox.depth(A.agent)
    if depth >= A.limit then return "full" end
  end
  local message = {
    agent = A.agent,
    id = A.id,
    sender = A.sender,
    answers = A.answers,
    request = db.request,
    position = db.next_position(),
    expires_at = db.now + A.ttl,
  }
  mailbox.add(message, A.record, "queued")
  mailbox.emit("sent", message)
  depth = depth + 1
  return "stored"
end

local outcome = store()
local listener = readers.listener(A.agent)
  or (A.answers and readers.listener(readers.box(A.agent, A.answers)))
return db.repeatable({
  outcome = outcome,
  card = agent and agent.card,
  alive = roster.is_alive(A.agent),
  listening = listener ~= nil,
  depth = depth,
})
