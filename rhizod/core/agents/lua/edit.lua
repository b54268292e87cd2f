-- Replace an agent's card, unless it changed since it was read.
--
-- A        name, before, after, news (the fields of its event)
-- Returns  whether it was replaced
local db = require "store/db"

local agent = db.load(K.agents, A.name)
if not agent or agent.card ~= A.before then return false end
agent.card = A.after
db.save(K.agents, A.name, agent)
local event = { agent = A.name }
for name, word in pairs(A.news) do event[name] = word end
db.emit("agent.changed", event)
db.ring("roster")
return true
