-- The roster's keys, and helpers for reading them.
--
-- `agents` maps a name to {card, seen, listed, keeper, session?, departing?, closed?, renamed?}.
-- The keeper is the daemon that watches the agent's owner.
-- `alive` scores a name with the time that its heartbeat lapses. A name stays there past that
-- time until its departure is finished.
-- `offline` scores the listed names that have left `alive` with the time that they did.
local db = require "store/db"
local roster = {}

function roster.lapses_at(name)
  return tonumber(db.read("ZSCORE", K.alive, name))
end

function roster.is_alive(name)
  return (roster.lapses_at(name) or 0) > db.now
end

-- Add a name to `offline` or remove it, to match the agent's current state.
function roster.index(name, agent, since)
  local belongs = agent.listed == true and not roster.lapses_at(name)
  if belongs == (db.read("ZSCORE", K.offline, name) ~= false) then return end
  if belongs then return db.write("ZADD", K.offline, since, name) end
  db.write("ZREM", K.offline, name)
end

-- Why an agent that is no longer alive is leaving.
function roster.reason(agent)
  local reason = agent and agent.departing
  return (reason == "died" or reason == "closed") and reason or "lapsed"
end

return roster
