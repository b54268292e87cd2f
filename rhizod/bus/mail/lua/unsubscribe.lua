-- Stop waiting, and drop any message left in the slot.
--
-- A  slot
local db = require "store/db"

db.write("HDEL", K.subscribers, A.slot)
return db.repeatable(nil)
