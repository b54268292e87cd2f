-- Replace an agent's card, unless it changed since it was read.
--
-- A        name, before, after
-- Returns  whether it was replaced
local db = require "store/db"

local agent = db.load(K.agents, A.name)
if not agent or agent.card ~= A.before then return false end
agent.card = A.after
db.save(K.agents, A.name, agent)
db.emit("agent.changed", { agent = A.name })
return true
