-- The layout of queues in Redis. A job is one task in a queue.
--
-- jobs       "QUEUE ID" -> the sealed message
-- job_state  "QUEUE ID" -> {line?, position, attempt, lease?, request, queued_at, expires_at,
--            ended?}; the state outlives the message, to detect a replay or a repeated id. `line`
--            is where the job waits: QUEUE, or "dlq:QUEUE" for a dead letter. A claimed or
--            finished job has none.
-- job_lines  a sorted set whose members are "LINE POSITION ID", sorted as text and so oldest first
-- job_due    "QUEUE ID", scored by when it expires
-- job_news   number -> a notice that has yet to be sent to a job's submitter
local db = require "store/db"
local jobs = { DEAD = "dlq:" }

function jobs.queue_of(line)
  return (line:gsub("^dlq:", ""))
end

-- Returns the field under which a job is stored in `jobs` and `job_state`.
function jobs.entry(line, id)
  return jobs.queue_of(line) .. " " .. id
end

function jobs.load(line, id)
  local job = db.load(K.job_state, jobs.entry(line, id))
  if not job or type(job.position) ~= "string" then return nil end
  job.queue, job.id, job.attempt = jobs.queue_of(line), id, tonumber(job.attempt) or 0
  return job
end

function jobs.record(job)
  return db.read("HGET", K.jobs, jobs.entry(job.queue, job.id)) or ""
end

local function member_of(job)
  return table.concat({ job.line, job.position, job.id }, " ")
end

-- Returns the job that a member of job_lines refers to, if its state agrees that it waits there.
function jobs.waiting(member)
  local line, id = member:match("^(%S+) %d+ (%S+)$")
  local job = line and jobs.load(line, id)
  return job and job.line == line and member_of(job) == member and job or nil
end

function jobs.members(line, count)
  local first, last = db.under(line)
  return db.read("ZRANGEBYLEX", K.job_lines, first, last, "LIMIT", 0, count)
end

function jobs.depth(line)
  return db.read("ZLEXCOUNT", K.job_lines, db.under(line))
end

-- Move a job to a line, or out of all lines if `line` is nil. All such changes go through here. The
-- job keeps its position unless `to_back` is set.
function jobs.move(job, line, to_back)
  if job.line then db.write("ZREM", K.job_lines, member_of(job)) end
  job.line, job.position = line, to_back and db.next_position() or job.position
  db.save(K.job_state, jobs.entry(job.queue, job.id), job)
  if line then
    db.write("ZADD", K.job_lines, 0, member_of(job))
    db.ring("queue/" .. line)
  end
end

function jobs.emit(what, job)
  db.emit("queue." .. what, { queue = job.queue, id = job.id })
end

-- End a job and delete its message. `what` is acked, rejected, expired or purged.
function jobs.finish(job, what)
  job.ended = what
  jobs.move(job, nil)
  db.write("HDEL", K.jobs, jobs.entry(job.queue, job.id))
  jobs.emit(what, job)
  db.ring("lease/job:" .. job.queue .. "/" .. job.id) -- for `queue.wait`
end

-- Leave a notice in job_news, for the daemon to send to the job's submitter.
function jobs.tell_submitter(job, news)
  news.queue, news.id, news.attempt, news.record = job.queue, job.id, job.attempt, jobs.record(job)
  db.save(K.job_news, db.next_position(), news)
  db.ring("job_news")
end

function jobs.quarantine(line, id, record, reason)
  local held = { queue = line, id = id, record = record, reason = reason, at = db.now }
  db.save(K.kept_quarantine, tonumber(db.next_position()), held)
end

return jobs
