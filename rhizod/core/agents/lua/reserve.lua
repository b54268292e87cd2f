-- Hold the first free name of several, until it is opened or the hold runs out.
--
-- A        candidates, ttl (ms), reuse (a known name is free if its agent is not alive)
-- Returns  the name, or nothing if none is free
local db = require "store/db"
local roster = require "agents/roster"

db.write("ZREMRANGEBYSCORE", K.held_names, "-inf", db.now)
for _, name in ipairs(A.candidates) do
  local taken = roster.is_alive(name) or (not A.reuse and db.read("HEXISTS", K.agents, name) == 1)
  if not taken and db.write("ZADD", K.held_names, "NX", db.now + A.ttl, name) == 1 then
    return name
  end
end
