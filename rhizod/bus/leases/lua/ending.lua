-- End a lease whose work is unfinished. A claimed job is queued again, or becomes a dead letter.
local jobs = require "queues/jobs"
local leases = require "leases/leases"

-- Returns what became of the job, if there was one: queued or dead.
return function(lease, why)
  leases.remove(lease, why)
  local job = lease.kind == "job" and jobs.load(lease.scope, lease.item)
  if not job then return nil end
  local was_dead = lease.scope ~= job.queue
  if why == "returned" then -- the job was not tried: it keeps its place, and no attempt counts
    job.attempt = job.attempt - 1
    jobs.move(job, lease.scope)
    return was_dead and "dead" or "queued"
  end
  local dead = was_dead or job.attempt >= lease.max_attempts
  jobs.move(job, dead and jobs.DEAD .. job.queue or job.queue, true)
  jobs.emit(dead and "dead" or "requeued", job)
  if not was_dead and (dead or why ~= "released") then
    jobs.tell_submitter(job, { why = why, dead = dead, terms = lease.terms })
  end
  return dead and "dead" or "queued"
end
