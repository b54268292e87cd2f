-- Destroy one record in quarantine, or all.
--
-- A        number?
-- Returns  how many were destroyed
local db = require "store/db"

if A.number then return db.write("HDEL", K.kept_quarantine, A.number) end
local count = db.read("HLEN", K.kept_quarantine)
db.write("UNLINK", K.kept_quarantine)
return count
