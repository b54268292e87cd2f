-- Store a reminder under the next free number.
--
-- A        record, ttl? (ms), limit
-- Returns  the number, or nothing if there are `limit` already
local db = require "store/db"
local reminders = require "mail/reminders"

local all, count = reminders.all(), 0
for _ in pairs(all) do count = count + 1 end
if count >= A.limit then return nil end

local number
repeat number = tostring(db.write("HINCRBY", K.meta, "reminders", 1)) until not all[number]
reminders.save(number, { record = A.record, expires_at = A.ttl and db.now + A.ttl, seen = {} })
return number
