-- Delete the notice that was just sent, and return another from job_news. If there is none, expire
-- the jobs that are overdue.
--
-- A        told? (the number of the notice that was sent)
-- Returns  {number, news}, or {more: whether more jobs are due}
local db = require "store/db"
local jobs = require "queues/jobs"

local EXPIRED_AT_ONCE = 200
local RECHECK_AFTER = 60000

if A.told then db.write("HDEL", K.job_news, A.told) end
local number = db.read("HRANDFIELD", K.job_news)
if number then return db.repeatable({ number = number, news = db.load(K.job_news, number) }) end

local due = db.read("ZRANGEBYSCORE", K.job_due, "-inf", db.now, "LIMIT", 0, EXPIRED_AT_ONCE)
local told = {}
for _, entry in ipairs(due) do
  local job = jobs.load(entry:match("^(%S*) ?(.*)$"))
  if job and not job.line and db.read("HEXISTS", K.jobs, entry) == 1 then
    db.write("ZADD", K.job_due, db.now + RECHECK_AFTER, entry) -- the job is claimed
  else
    if job and job.line then
      if not told[job.queue] then jobs.tell_submitter(job, { why = "expired" }) end
      told[job.queue] = true
      jobs.finish(job, "expired")
    end
    db.write("HDEL", K.job_state, entry)
    db.write("ZREM", K.job_due, entry)
  end
end
return db.repeatable({ more = #due > 0 })
