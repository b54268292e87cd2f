-- End the claim on a job and mark the job as finished. A `rejected` job is also quarantined.
--
-- A        resource, proof, rejected? (the reason)
-- Returns  {token} of the claim that it ended, or else {lease?}, the one for which the proof failed
local jobs = require "queues/jobs"
local leases = require "leases/leases"

local lease = leases.live(A.resource)
if not leases.proves(A.proof, lease) then return { lease = lease } end
leases.remove(lease, "released")
local job = jobs.load(lease.scope, lease.item)
if job then
  if A.rejected then jobs.quarantine(lease.scope, job.id, jobs.record(job), A.rejected) end
  jobs.finish(job, A.rejected and "rejected" or "acked")
end
return { token = lease.token }
