-- Take a letter out of its lane, if one is done with, and look at the next.
--
-- A        lane, done? ({slip, state: handed, rejected or expired, code?, record?})
-- Returns  {slip, record?}, or nothing if the lane is empty
local db = require "store/db"

local function entry_on(slip)
  return slip:match("^%S+ %S+ %S+ (.*)$") or ""
end

if A.done and db.write("ZREM", K.outbox, A.done.slip) == 1 then
  local entry = entry_on(A.done.slip)
  local message = db.load(K.outbox_state, entry)
  if message then
    message.state, message.code = A.done.state, A.done.code
    db.save(K.outbox_state, entry, message)
    if A.done.record then db.write("HSET", K.outbox_mail, entry, A.done.record) end
  end
end

local first, last = db.under(A.lane)
local slip = db.read("ZRANGEBYLEX", K.outbox, first, last, "LIMIT", 0, 1)[1]
local record = slip and db.read("HGET", K.outbox_mail, entry_on(slip)) or nil
return db.repeatable(slip and { slip = slip, record = record })
