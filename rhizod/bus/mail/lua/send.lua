-- Store a message in an inbox, and report the recipient's status.
--
-- A        the message: see storing.lua
-- Returns  {outcome, card, alive, listening, depth, crossed: how many unread messages the sender
--          has from the recipient}
local db = require "store/db"
local roster = require "agents/roster"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"
local store = require "mail/storing"

local agent = db.load(K.agents, A.agent)
local asker = A.answers and readers.listener(readers.box(A.agent, A.answers))
local outcome, depth = store(A, db.request, agent, mailbox.depth(A.agent), asker)
local listener = readers.listener(A.agent) or asker
return db.repeatable({
  outcome = outcome,
  card = agent and agent.card,
  alive = roster.is_alive(A.agent),
  listening = listener ~= nil,
  depth = depth,
  crossed = A.sender ~= A.agent and mailbox.unread_from(A.sender, A.agent, A.answers) or 0,
})
