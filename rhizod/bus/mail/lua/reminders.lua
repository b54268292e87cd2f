-- The reminders of a project. Their key has no expiry, since a reminder can last until dismissed.
--
-- K.kept_reminders  number -> {record, expires_at?, seen: {agent: {shown_at?, acked_at?}}}
local db = require "store/db"

local reminders = {}

-- Returns the reminders by number, after deleting the expired ones.
function reminders.all()
  local all = db.load_all(K.kept_reminders)
  for number, reminder in pairs(all) do
    if type(reminder.seen) ~= "table" then reminder.seen = {} end
    if (tonumber(reminder.expires_at) or math.huge) <= db.now then
      reminders.remove(number)
      all[number] = nil
    end
  end
  return all
end

function reminders.save(number, reminder)
  db.save(K.kept_reminders, number, reminder)
end

function reminders.remove(number)
  return db.write("HDEL", K.kept_reminders, number) == 1
end

return reminders
