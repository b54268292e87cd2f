-- Extend the heartbeat of the calling daemon, and of the agents that it keeps alive.
--
-- A        ttl (ms), agents: a list of {name, ttl (ms), has an owner}
-- Returns  {missing, taken}, each a set of names: those to register again, and those with an owner
--          here that were closed or opened elsewhere
local db = require "store/db"
local daemons = require "store/daemons"
local roster = require "agents/roster"

daemons.beat(A.ttl)
local missing, taken = {}, {}
for _, each in ipairs(A.agents) do
  local name, ttl, owned = unpack(each)
  local agent = db.load(K.agents, name)
  if agent and (agent.closed or agent.departing or (owned and agent.keeper ~= db.daemon)) then
    taken[name] = true
  elseif agent and roster.lapses_at(name) then
    db.write("ZADD", K.alive, "GT", db.now + ttl, name)
  else
    missing[name] = true
  end
end
return db.repeatable({ missing = missing, taken = taken })
