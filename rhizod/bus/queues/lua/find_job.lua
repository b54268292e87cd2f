-- Look for a job by its id, in one queue or else in a slice of all queues' jobs.
--
-- A        id, and queue or cursor?
-- Returns  {jobs: a list of {queue, line?, claimed, ended?, attempt, queued_at?, expires_at,
--          record}, cursor?}
local db = require "store/db"
local jobs = require "queues/jobs"

local entries, cursor = { A.queue and jobs.entry(A.queue, A.id) }, nil
if not A.queue then entries, cursor = db.scan(K.job_state, A.cursor) end
local found = {}
for _, entry in ipairs(entries) do
  local queue, id = entry:match("^(%S+) (%S+)$")
  local job = id == A.id and jobs.load(queue, id)
  if job then
    job.record = jobs.record(job)
    job.claimed = not job.line and job.record ~= ""
    found[#found + 1] = job
  end
end
return { jobs = found, cursor = cursor }
