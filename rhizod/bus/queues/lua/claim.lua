-- Lease the oldest job in a line.
--
-- A        bid (the lease request, whose scope is the line), job_decides (prefer the job's own
--          lease length to the bid's)
-- Returns  {granted, record, attempt}, {again} after dropping an invalid or expired job, or {} if
--          no job waits
local db = require "store/db"
local jobs = require "queues/jobs"
local leases = require "leases/leases"

local bid = A.bid

local function offer(lease, job)
  return db.repeatable({ granted = lease, record = jobs.record(job), attempt = job.attempt })
end

local won = leases.won_by(bid)
if won then return offer(won, jobs.load(bid.scope, won.item)) end

local member = jobs.members(bid.scope, 1)[1]
if not member then return {} end
local job = jobs.waiting(member)
if not job then
  db.write("ZREM", K.job_lines, member)
  jobs.quarantine(bid.scope, nil, member, "replay")
  return db.repeatable({ again = true })
end
if (tonumber(job.expires_at) or 0) <= db.now then
  jobs.tell_submitter(job, { why = "expired" })
  jobs.finish(job, "expired")
  return db.repeatable({ again = true })
end

job.attempt = job.attempt + 1
jobs.move(job, nil)
if A.job_decides then bid.ttl = tonumber(job.lease) or bid.ttl end
return offer(leases.grant(bid, job.id), job)
