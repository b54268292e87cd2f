-- Purge jobs that wait in a line or, with `retry`, queue them again with no attempts counted.
--
-- A        line, retry, and `ids` or else the oldest `count`
-- Returns  {missing: an id that does not wait there, and so nothing was done} or {count}
local db = require "store/db"
local jobs = require "queues/jobs"

local chosen = {}
for _, id in ipairs(A.ids or {}) do
  local job = jobs.load(A.line, id)
  if not job or job.line ~= A.line then return { missing = id } end
  chosen[#chosen + 1] = job
end
for _, member in ipairs(A.ids and {} or jobs.members(A.line, A.count)) do
  chosen[#chosen + 1] = jobs.waiting(member)
  db.write("ZREM", K.job_lines, member)
end

for _, job in ipairs(chosen) do
  if A.retry then
    job.attempt = 0
    jobs.move(job, job.queue, true)
    jobs.emit("retried", job)
  else
    jobs.finish(job, "purged")
  end
end
return { count = #chosen }
