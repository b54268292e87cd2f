-- Return a rejected message, which has since passed verification, to its place in the inbox.
--
-- A        number
-- Returns  whether it was returned
local db = require "store/db"
local mailbox = require "mail/mailbox"

local held = db.load(K.kept_quarantine, A.number)
local message = held and mailbox.load(held.agent, held.id)
if not message or message.state ~= "rejected" then return false end
mailbox.add(message, held.record, "queued")
db.write("HDEL", K.kept_quarantine, A.number)
return true
