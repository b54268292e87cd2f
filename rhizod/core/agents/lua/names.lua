-- List the agents that are present and those that went offline last, or a slice of all.
--
-- A        offline (how many of those), or else cursor?
-- Returns  {names (some may come twice), cursor?, left_out: how many went offline earlier}
local db = require "store/db"

if not A.offline or db.read("HLEN", K.agents) <= A.offline then
  local names, cursor = db.scan(K.agents, A.cursor)
  return { names = names, cursor = cursor, left_out = 0 }
end

local names = db.read("ZRANGE", K.alive, 0, -1)
local offline = db.read("ZREVRANGEBYSCORE", K.offline, "+inf", "-inf", "LIMIT", 0, A.offline)
for _, name in ipairs(offline) do names[#names + 1] = name end
return { names = names, left_out = db.read("ZCARD", K.offline) - #offline }
