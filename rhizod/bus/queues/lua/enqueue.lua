-- Add a job at the back of a queue, at most once for each id.
--
-- A        queue, id, record, ttl (ms), lease? (ms, for claims that ask for none), limit
-- Returns  {outcome: stored, duplicate or full; depth}
local db = require "store/db"
local jobs = require "queues/jobs"

local earlier, depth = jobs.load(A.queue, A.id), jobs.depth(A.queue)
if earlier then
  return { outcome = earlier.request == db.request and "stored" or "duplicate", depth = depth }
end
if depth >= A.limit then return { outcome = "full", depth = depth } end

local entry, expires_at = jobs.entry(A.queue, A.id), db.now + A.ttl
local job = { queue = A.queue, id = A.id, lease = A.lease, request = db.request }
job.queued_at, job.expires_at = db.now, expires_at
db.write("HSET", K.jobs, entry, A.record)
db.write("ZADD", K.job_due, expires_at, entry)
jobs.move(job, A.queue, true)
jobs.emit("added", job)
return db.repeatable({ outcome = "stored", depth = depth + 1 })
