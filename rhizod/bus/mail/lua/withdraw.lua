-- Take back mail that no longer applies. Queued mail expires. Delivered mail is settled, so that it
-- is not delivered again.
--
-- A        agent, ids
local db = require "store/db"
local mailbox = require "mail/mailbox"

for _, id in ipairs(A.ids) do
  local message = mailbox.load(A.agent, id)
  if message and message.state == "queued" then
    mailbox.move(message, "expired")
    db.ring("inbox/" .. A.agent)
  elseif message and message.state == "delivered" then
    mailbox.move(message, "settled")
  end
end
mailbox.trim_history(A.agent)
return db.repeatable(nil)
