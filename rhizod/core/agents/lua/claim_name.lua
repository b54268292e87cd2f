-- Read, or compare and set, the record of which repositories claim this project's name.
--
-- A        value?, expected (the record that `value` was made from, or "")
-- Returns  the record as it then stands, or ""
local db = require "store/db"

local stored = db.read("HGET", K.claims, "repositories") or ""
if A.value and stored == A.expected then
  db.write("HSET", K.claims, "repositories", A.value)
  stored = A.value
end
return db.repeatable(stored)
