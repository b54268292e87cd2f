-- Take agents that are not alive off the roster, and forget those long unseen. Mail is untouched.
--
-- A        unlist (else only forget), dry_run, forget_after (ms)
-- Returns  the names taken off the roster
local db = require "store/db"
local roster = require "agents/roster"

local swept = {}
for name, agent in pairs(db.load_all(K.agents)) do
  local unseen = db.now - (tonumber(agent.seen) or 0)
  if not A.dry_run and not roster.lapses_at(name) and unseen > A.forget_after then
    db.write("HDEL", K.agents, name)
  elseif A.unlist and agent.listed and not roster.is_alive(name) then
    swept[#swept + 1] = name
    agent.listed = false
    if not A.dry_run then db.save(K.agents, name, agent) end
  end
end
return swept
