-- Quarantine mail that failed verification.
--
-- A  agent, slip, reason
local db = require "store/db"
local mailbox = require "mail/mailbox"

mailbox.quarantine(A.agent, A.slip, A.reason)
return db.repeatable(nil)
