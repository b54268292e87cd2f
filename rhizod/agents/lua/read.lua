-- Read the roster.
--
-- A        name? (only that agent)
-- Returns  a list of {name, card, listed, alive, idle (ms since it last acted)}
local db = require "store/db"
local roster = require "agents/roster"

local agents = A.name and { [A.name] = db.load(K.agents, A.name) } or db.load_all(K.agents)
local rows = {}
for name, agent in pairs(agents) do
  rows[#rows + 1] = {
    name = name,
    card = agent.card,
    listed = agent.listed == true,
    alive = roster.is_alive(name),
    idle = db.now - (tonumber(agent.seen) or db.now),
  }
end
return rows
