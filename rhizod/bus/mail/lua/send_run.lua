-- Store messages in one inbox, in order, until one is refused.
--
-- A        agent, messages (see storing.lua; each has its own `request`)
-- Returns  how many are now stored, duplicates included
local db = require "store/db"
local mailbox = require "mail/mailbox"
local store = require "mail/storing"

local agent, depth = db.load(K.agents, A.agent), mailbox.depth(A.agent)
for number, message in ipairs(A.messages) do
  local outcome
  outcome, depth = store(message, message.request, agent, depth)
  if outcome ~= "stored" and outcome ~= "duplicate" then return db.repeatable(number - 1) end
end
return db.repeatable(#A.messages)
