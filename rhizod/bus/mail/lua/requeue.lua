-- Return a departed agent's unsettled mail to its inbox, and wake its listener.
--
-- A  agent, ids
local db = require "store/db"
local mailbox = require "mail/mailbox"

for _, id in ipairs(A.ids) do
  local message = mailbox.load(A.agent, id)
  if message and message.state == "delivered" then
    mailbox.move(message, "queued")
    mailbox.emit("returned", message)
  end
end
db.ring("inbox/" .. A.agent)
return db.repeatable(nil)
