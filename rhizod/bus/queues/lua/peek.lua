-- Read jobs without claiming them: those in `ids`, or else the oldest in a line.
--
-- A        line, ids?, count, bytes
-- Returns  a list of {id, attempt, record}
local jobs = require "queues/jobs"

local rows, size = {}, 0
for _, key in ipairs(A.ids or jobs.members(A.line, A.count)) do
  local job = A.ids and jobs.load(A.line, key) or jobs.waiting(key)
  if job and size < A.bytes then
    rows[#rows + 1] = { id = job.id, attempt = job.attempt, record = jobs.record(job) }
    size = size + #rows[#rows].record
  end
end
return rows
