-- Record that a peer connected or disconnected.
--
-- A        what ("connected" or "disconnected"), host
local db = require "store/db"

db.emit("peer." .. A.what, { host = A.host })
