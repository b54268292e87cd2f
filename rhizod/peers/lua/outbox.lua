-- How mail for paired hosts is laid out. An entry is "ID ADDRESS".
--
-- outbox        sort keys, "ROUTE NAME POSITION ENTRY", sorted as text. A route is one pairing of
--               one daemon. A route and a recipient's name make a lane, whose mail goes in order
-- outbox_mail   entry -> the sealed message, without its body once it has left the lane
-- outbox_state  entry -> {state, sender, request, code?, queued_at}
-- outbox_ids    the entries, sorted as text, to find a message by its id alone
-- outbox_due    the entries, scored by when they are to be forgotten
local db = require "store/db"
local outbox = {}

local FORGOTTEN_AT_ONCE = 200

function outbox.depth(route)
  return db.read("ZLEXCOUNT", K.outbox, db.under(route))
end

-- Forget the messages that have left their lane and are too old to be traced.
function outbox.forget_due()
  local due = db.read("ZRANGEBYSCORE", K.outbox_due, "-inf", db.now, "LIMIT", 0, FORGOTTEN_AT_ONCE)
  for _, entry in ipairs(due) do
    if (db.load(K.outbox_state, entry) or {}).state ~= "queued" then
      db.write("HDEL", K.outbox_mail, entry)
      db.write("HDEL", K.outbox_state, entry)
      db.write("ZREM", K.outbox_ids, entry)
      db.write("ZREM", K.outbox_due, entry)
    end
  end
end

return outbox
