-- Remove a subscriber's slot, with any message left in it.
--
-- A  slot
local db = require "store/db"

db.write("HDEL", K.subscribers, A.slot)
return db.repeatable(nil)
