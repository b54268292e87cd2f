-- Move one message to an agent's new name, in the same state and position.
--
-- A  old, new, id, record (sealed again, for the new name)
local db = require "store/db"
local mailbox = require "mail/mailbox"

local message = mailbox.load(A.old, A.id)
if not message then return nil end
mailbox.forget(A.old, A.id)
if not mailbox.load(A.new, A.id) then
  local state = message.state
  message.agent = A.new
  mailbox.add(message, A.record, state)
end
return db.repeatable(nil)
