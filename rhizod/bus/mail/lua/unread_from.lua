-- Count an agent's unread mail from one sender.
--
-- A        agent, sender, but? (an id)
-- Returns  the count
local mailbox = require "mail/mailbox"

return mailbox.unread_from(A.agent, A.sender, A.but)
