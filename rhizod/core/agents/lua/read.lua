-- Read agents from the roster.
--
-- A        names
-- Returns  a list of {name, card, listed, alive, idle (ms since it last acted)}
local db = require "store/db"
local roster = require "agents/roster"

local rows = {}
for _, name in ipairs(A.names) do
  local agent = db.load(K.agents, name)
  rows[#rows + 1] = agent and {
    name = name,
    card = agent.card,
    listed = agent.listed == true,
    alive = roster.is_alive(name),
    idle = db.now - (tonumber(agent.seen) or db.now),
  }
end
return rows
