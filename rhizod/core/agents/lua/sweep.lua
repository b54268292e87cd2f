-- In a slice of the roster, take off agents that are not alive, and forget those long unseen. Mail
-- is untouched.
--
-- A        unlist (else only forget), dry_run, forget_after (ms), cursor?
-- Returns  {swept: the names taken off the roster, cursor?}
local db = require "store/db"
local roster = require "agents/roster"

local swept, names, cursor = {}, db.scan(K.agents, A.cursor)
for _, name in ipairs(names) do
  local agent = db.load(K.agents, name) or {}
  local seen = tonumber(agent.seen) or 0
  if not A.dry_run and not roster.lapses_at(name) and db.now - seen > A.forget_after then
    db.write("HDEL", K.agents, name)
    agent.listed = false
  elseif A.unlist and agent.listed and not roster.is_alive(name) then
    swept[#swept + 1] = name
    agent.listed = false
    if not A.dry_run then db.save(K.agents, name, agent) end
  end
  -- Keep `offline` in step. This also builds it for a roster that was stored without it.
  if not A.dry_run then roster.index(name, agent, seen) end
end
return db.repeatable({ swept = swept, cursor = cursor })
