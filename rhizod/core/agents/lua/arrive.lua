-- Register an agent, or note that it acted.
--
-- A        name, card, ttl (ms), session?, succeeds? (the session that it takes over from), opens,
--          kept (the daemon knows that the agent never left, even if its heartbeat lapsed)
-- Returns  {departing} if its last departure must be finished first, {bound} if another
--          session has the name, or else {card, was_alive, ours}
local db = require "store/db"
local roster = require "agents/roster"

local agent = db.load(K.agents, A.name) or {}
local lapses_at = roster.lapses_at(A.name)
local was_alive = lapses_at ~= nil
if lapses_at and lapses_at <= db.now and (agent.departing or not A.kept) then
  return { departing = roster.reason(agent) }
end
local is_theirs = agent.session and agent.session ~= A.session and agent.session ~= A.succeeds
if was_alive and is_theirs then return { bound = true } end

if A.opens or not was_alive or not agent.keeper then agent.keeper = db.daemon end
if A.opens or not agent.listed or type(agent.card) ~= "string" then agent.card = A.card end
agent.seen, agent.listed, agent.session = db.now, true, A.session
agent.closed, agent.renamed, agent.departing = nil, nil, nil
db.save(K.agents, A.name, agent)
db.write("ZADD", K.alive, "GT", db.now + A.ttl, A.name)
if A.opens or not was_alive then
  db.write("ZREM", K.held_names, A.name)
  roster.index(A.name, agent)
  db.emit("agent.opened", { agent = A.name })
  db.ring("presence")
  db.ring("roster")
end
return db.repeatable({ card = agent.card, was_alive = was_alive, ours = agent.keeper == db.daemon })
