-- End a reminder for everyone.
--
-- A        number
-- Returns  whether there was such a reminder
local reminders = require "mail/reminders"

return reminders.remove(A.number)
