-- Find a message by its id.
--
-- A        id, agent? (only that agent's copy)
-- Returns  {copies: list of states, each with its agent; agent?, record?: one copy that is kept}
local db = require "store/db"
local mailbox = require "mail/mailbox"

mailbox.expire_due()
local found = { copies = {} }
local entries = A.agent and { A.id .. " " .. A.agent }
  or db.read("ZRANGEBYLEX", K.mail_ids, db.under(A.id))
for _, entry in ipairs(entries) do
  local message = mailbox.load(entry:sub(#A.id + 2), A.id)
  if message then
    found.copies[#found.copies + 1] = message
    if not found.record then
      found.agent, found.record = message.agent, mailbox.record(message.agent, A.id) or nil
    end
  end
end
return db.repeatable(found)
