-- Record that a peer came or went.
--
-- A        what ("connected" or "disconnected"), host
local db = require "store/db"

db.emit("peer." .. A.what, { host = A.host })
