-- Record that an agent was shown a reminder, or acknowledged it.
--
-- A        number, agent, what ("shown_at" or "acked_at"), forget_after (ms)
-- Returns  whether there is such a reminder
local db = require "store/db"
local reminders = require "mail/reminders"

local reminder = reminders.all()[A.number]
if not reminder then return false end

for agent, seen in pairs(reminder.seen) do
  local is_current = type(seen) == "table"
    and (seen.acked_at or (tonumber(seen.shown_at) or 0) > db.now - A.forget_after)
  if not is_current then reminder.seen[agent] = nil end
end
reminder.seen[A.agent] = reminder.seen[A.agent] or {}
reminder.seen[A.agent][A.what] = db.now
reminders.save(A.number, reminder)
return db.repeatable(true)
