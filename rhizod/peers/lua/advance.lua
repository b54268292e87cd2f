-- Take the letters that are done with out of their lane, and look at the next few.
--
-- A        lane, count, done (a list of {slip, state: handed, rejected or expired, code?, record?})
-- Returns  a list of {slip, record?}
local db = require "store/db"

local function entry_on(slip)
  return slip:match("^%S+ %S+ %S+ (.*)$") or ""
end

for _, done in ipairs(A.done) do
  local entry = entry_on(done.slip)
  local message = db.write("ZREM", K.outbox, done.slip) == 1 and db.load(K.outbox_state, entry)
  if message then
    message.state, message.code = done.state, done.code
    db.save(K.outbox_state, entry, message)
    if done.record then db.write("HSET", K.outbox_mail, entry, done.record) end
  end
end

local first, last = db.under(A.lane)
local found, size = {}, 0
for _, slip in ipairs(db.read("ZRANGEBYLEX", K.outbox, first, last, "LIMIT", 0, A.count)) do
  size = size + db.read("HSTRLEN", K.outbox_mail, entry_on(slip))
  if #found > 0 and size > db.SLICE_BYTES then break end
  local record = db.read("HGET", K.outbox_mail, entry_on(slip)) or nil
  found[#found + 1] = { slip = slip, record = record }
end
return db.repeatable(found)
