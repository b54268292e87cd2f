-- Leave a message with each subscriber that still waits.
--
-- A        channel, records: slot -> the message, sealed for that slot
-- Returns  how many got it
local db = require "store/db"

local reached = 0
for slot, record in pairs(A.records) do
  local subscriber = db.load(K.subscribers, slot)
  if subscriber and not subscriber.record then
    subscriber.record, reached = record, reached + 1
    db.save(K.subscribers, slot, subscriber)
    db.ring("channel/" .. A.channel)
  end
end
return reached
