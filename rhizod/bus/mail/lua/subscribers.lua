-- List a channel's waiting subscribers, and drop those of stopped daemons. The `subscribers` key
-- maps each slot, "CHANNEL RANDOM", to {record?}.
--
-- A        channel
-- Returns  the slots that have no message yet
local db = require "store/db"
local daemons = require "store/daemons"

local slots = {}
for slot, subscriber in pairs(db.load_all(K.subscribers)) do
  if not daemons.stands(subscriber) then
    db.write("HDEL", K.subscribers, slot)
  elseif slot:match("^%S+") == A.channel and not subscriber.record then
    slots[#slots + 1] = slot
  end
end
return db.repeatable(slots)
