-- Remove finished messages from their lane, and return the next few.
-- The state "handed" means that the peer has stored the message.
--
-- A        lane, count,
--          done (a list of {sort_key, state: handed, rejected or expired, code?, record?})
-- Returns  a list of {sort_key, record?}
local db = require "store/db"

local function entry_of(sort_key)
  return sort_key:match("^%S+ %S+ %S+ (.*)$") or ""
end

for _, done in ipairs(A.done) do
  local entry = entry_of(done.sort_key)
  local message = db.write("ZREM", K.outbox, done.sort_key) == 1 and db.load(K.outbox_state, entry)
  if message then
    message.state, message.code = done.state, done.code
    db.save(K.outbox_state, entry, message)
    if done.record then db.write("HSET", K.outbox_mail, entry, done.record) end
  end
end

local first, last = db.under(A.lane)
local found, size = {}, 0
for _, sort_key in ipairs(db.read("ZRANGEBYLEX", K.outbox, first, last, "LIMIT", 0, A.count)) do
  size = size + db.read("HSTRLEN", K.outbox_mail, entry_of(sort_key))
  if #found > 0 and size > db.SLICE_BYTES then break end
  local record = db.read("HGET", K.outbox_mail, entry_of(sort_key)) or nil
  found[#found + 1] = { sort_key = sort_key, record = record }
end
return db.repeatable(found)
