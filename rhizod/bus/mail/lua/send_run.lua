-- Put letters in one inbox, in order, until one is refused.
--
-- A        agent, letters (see storing.lua; each has its own `request`)
-- Returns  how many are in
local db = require "store/db"
local mailbox = require "mail/mailbox"
local store = require "mail/storing"

local agent, depth = db.load(K.agents, A.agent), mailbox.depth(A.agent)
for number, letter in ipairs(A.letters) do
  local outcome
  outcome, depth = store(letter, letter.request, agent, depth)
  if outcome ~= "stored" and outcome ~= "duplicate" then return db.repeatable(number - 1) end
end
return db.repeatable(#A.letters)
