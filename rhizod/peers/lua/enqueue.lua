-- Put a message in the outbox, once. A rejected or expired message may be sent again.
--
-- A        route, name, id, to, sender, record, keep (ms), limit
-- Returns  {outcome, depth}; the outcome is stored, duplicate, id_taken or full
local db = require "store/db"
local outbox = require "peers/outbox"

local entry = A.id .. " " .. A.to
local earlier = db.load(K.outbox_state, entry)

local function store()
  if earlier and (earlier.state == "queued" or earlier.state == "handed") then
    if earlier.sender ~= A.sender then return "id_taken" end
    return earlier.request == db.request and "stored" or "duplicate"
  end
  if outbox.depth(A.route) >= A.limit then return "full" end
  local sort_key = table.concat({ A.route, A.name, db.next_position(), entry }, " ")
  db.write("HSET", K.outbox_mail, entry, A.record)
  db.save(K.outbox_state, entry, {
    state = "queued",
    sender = A.sender,
    request = db.request,
    queued_at = db.now,
  })
  db.write("ZADD", K.outbox, 0, sort_key)
  db.write("ZADD", K.outbox_ids, 0, entry)
  db.write("ZADD", K.outbox_due, db.now + A.keep, entry)
  db.emit("mail.sent", { id = A.id, agent = A.to, sender = A.sender })
  return "stored"
end

local outcome = store()
outbox.forget_due()
return db.repeatable({ outcome = outcome, depth = outbox.depth(A.route) })
