-- Register a subscriber's slot on a channel if it is new, and check it for a message.
--
-- A        slot
-- Returns  the message left there, if any
local db = require "store/db"
local daemons = require "store/daemons"

local subscriber = db.load(K.subscribers, A.slot)
if not subscriber then db.save(K.subscribers, A.slot, daemons.stamp({})) end
return db.repeatable(subscriber and subscriber.record)
