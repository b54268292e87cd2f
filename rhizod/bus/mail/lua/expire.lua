-- Expire overdue mail, and forget the ids of mail that expired long enough ago.
--
-- Returns  whether more is due
local db = require "store/db"
local mailbox = require "mail/mailbox"

return db.repeatable(mailbox.expire_due())
