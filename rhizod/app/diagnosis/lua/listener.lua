-- Find the process that waits for an agent's mail, if it is a client of the calling daemon.
--
-- A        agent
-- Returns  its pid
local db = require "store/db"
local readers = require "mail/readers"

local listener = readers.listener(A.agent)
return listener and listener.daemon == db.daemon and tonumber(listener.pid) or nil
