-- Read a page of the event log.
--
-- A        after? (read forwards from that number) or before? (backwards), count
-- Returns  {last: the newest number, events: list of {number, JSON}}
local db = require "store/db"

local entries, events = {}, {}
local function id(number) return string.format("%d", number) end
if A.after then
  entries = db.read("XRANGE", K.events, id(A.after + 1), "+", "COUNT", A.count)
elseif A.before and A.before > 0 then
  entries = db.read("XREVRANGE", K.events, id(A.before - 1), "-", "COUNT", A.count)
end
for i, entry in ipairs(entries) do
  events[i] = { tonumber(entry[1]:match("^%d+")), entry[2][2] }
end
return { last = tonumber(db.read("HGET", K.meta, "events")) or 0, events = events }
