-- Find a message for paired hosts by its id.
--
-- A        id
-- Returns  a list of {entry, state, code?, queued_at, record?}
local db = require "store/db"

local found = {}
for _, entry in ipairs(db.read("ZRANGEBYLEX", K.outbox_ids, db.under(A.id))) do
  local message = db.load(K.outbox_state, entry)
  if message then
    message.entry, message.record = entry, db.read("HGET", K.outbox_mail, entry) or nil
    found[#found + 1] = message
  end
end
return found
