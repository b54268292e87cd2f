-- Report how much mail waits for each of some agents, and whether each has a listener.
--
-- A        agents
-- Returns  a list of {unread, listening}, in the same order
local db = require "store/db"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

mailbox.expire_due()
local rows = {}
for i, agent in ipairs(A.agents) do
  rows[i] = { unread = mailbox.depth(agent), listening = readers.listener(agent) ~= nil }
end
return db.repeatable(rows)
