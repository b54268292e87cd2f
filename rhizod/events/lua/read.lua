-- Read the record of events.
--
-- A        after? (a sequence number; unset reads nothing), count
-- Returns  {last: the newest number, events: list of {number, JSON}}
local db = require "store/db"

local events = {}
local entries = A.after and db.read("XRANGE", K.events, A.after + 1, "+", "COUNT", A.count) or {}
for i, entry in ipairs(entries) do
  events[i] = { tonumber(entry[1]:match("^%d+")), entry[2][2] }
end
return { last = tonumber(db.read("HGET", K.meta, "events")) or 0, events = events }
