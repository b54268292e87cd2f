-- Count the waiting jobs in every line.
--
-- Returns  line -> depth
local db = require "store/db"
local jobs = require "queues/jobs"

local depths, after = {}, "-"
while true do
  local member = db.read("ZRANGEBYLEX", K.job_lines, after, "+", "LIMIT", 0, 1)[1]
  if not member then return depths end
  local line = member:match("^[^ ]*")
  depths[line], after = jobs.depth(line), "[" .. line .. "!"
end
