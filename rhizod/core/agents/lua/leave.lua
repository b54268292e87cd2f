-- Begin an agent's departure. gone.lua ends it.
--
-- A        name, reason (died, lapsed or closed), forwarding? (the card of a renamed agent)
-- Returns  the reason for `on_departure`, or nothing if the agent is not leaving after all
local db = require "store/db"
local roster = require "agents/roster"

local agent, lapses_at = db.load(K.agents, A.name), roster.lapses_at(A.name)
if A.reason == "lapsed" then
  return lapses_at and lapses_at <= db.now and roster.reason(agent) or nil
end
if not agent or (A.reason == "died" and (agent.keeper ~= db.daemon or not lapses_at)) then
  return nil
end

agent.departing, agent.session = A.reason, nil
if A.reason == "closed" then agent.listed, agent.closed = false, true end
if A.forwarding then agent.card, agent.renamed = A.forwarding, true end
db.save(K.agents, A.name, agent)
db.write("ZADD", K.alive, 0, A.name)
return db.repeatable(A.reason)
