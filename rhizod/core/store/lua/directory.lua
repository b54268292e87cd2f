-- List the projects under a prefix, after adding one if asked to.
--
-- A        project?
-- Returns  the names
local db = require "store/db"

if A.project then db.write("SADD", K.projects, A.project) end
return db.repeatable(db.read("SMEMBERS", K.projects))
