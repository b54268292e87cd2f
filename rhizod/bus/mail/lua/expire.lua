-- Expire and forget mail that is due.
--
-- Returns  whether more is due
local db = require "store/db"
local mailbox = require "mail/mailbox"

return db.repeatable(mailbox.expire_due())
