-- Queue a quarantined job that has since passed verification.
--
-- A        number
-- Returns  whether it was queued
local db = require "store/db"
local jobs = require "queues/jobs"

local held = db.load(K.kept_quarantine, A.number)
local job = held and jobs.load(held.queue, held.id)
if not job or job.line then return false end
db.write("HSET", K.jobs, jobs.entry(job.queue, job.id), held.record)
db.write("HDEL", K.kept_quarantine, A.number)
job.attempt = job.attempt - 1
jobs.move(job, held.queue)
return true
