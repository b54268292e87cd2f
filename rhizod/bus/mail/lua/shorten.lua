-- Replace a settled message with its shortened form (`done`), and find the next one to shorten.
--
-- A        budget (bytes), done? {agent, id, offset, record? (sealed again)}
-- Returns  {agent, id, offset, record?}, or nothing
local db = require "store/db"
local mailbox = require "mail/mailbox"

local done = A.done
if done then
  local message = done.record and mailbox.load(done.agent, done.id)
  if message and message.state == "settled" and mailbox.size(done.agent, done.id) > 0 then
    db.write("HSET", K.mail, done.agent .. " " .. done.id, done.record)
  end
  db.write("ZREMRANGEBYSCORE", K.large_settled, done.offset, done.offset)
end

local total = tonumber(db.read("HGET", K.meta, "settled_bytes")) or 0
local oldest = db.read("ZRANGE", K.large_settled, 0, 0, "WITHSCORES")
if not oldest[1] or total - tonumber(oldest[2]) <= A.budget then return db.repeatable(nil) end
local agent, id = oldest[1]:match("^(%S*) ?(.*)$")
local record = mailbox.record(agent, id) or nil
return db.repeatable({ agent = agent, id = id, offset = oldest[2], record = record })
