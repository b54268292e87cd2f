-- Quarantine mail that failed verification.
--
-- A  agent, member, reason
local db = require "store/db"
local mailbox = require "mail/mailbox"

mailbox.quarantine(A.agent, A.member, A.reason)
return db.repeatable(nil)
