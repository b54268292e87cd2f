-- Read the reminders that have not expired.
--
-- Returns  {now, reminders: by number}
local db = require "store/db"
local reminders = require "mail/reminders"

return db.repeatable({ now = db.now, reminders = reminders.all() })
