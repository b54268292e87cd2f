-- The layout of mail in Redis. All of a project's mail shares these keys, so that scripts can
-- declare them.
--
-- mail        "AGENT ID" -> the sealed message
-- mail_state  "AGENT ID" -> {state, position, sender, answers?, attempt, and times}; the state
--             outlives the message, to detect a replay or a repeated id
-- mail_ids    "ID AGENT", sorted as text, to find a message by its id alone
-- mail_due    "AGENT ID", scored by when it expires or is to be forgotten
-- large_settled
--             "AGENT ID" of large settled messages, scored by the bytes of all those settled before
-- inbox, unsettled, history
--             the indexes of queued, delivered and settled mail. Each is a sorted set whose members
--             are "AGENT POSITION ID ANSWERS", sorted as text and so oldest first
--
-- In these scripts `message` is a mail_state entry, and `record` is the sealed message. `answers`
-- is the id of the message that this one replies to.
local db = require "store/db"
local mailbox = {}

local HISTORY_KEPT = 1000
-- How long an id is remembered after its expiry, in ms. For settled mail, that is until every
-- daemon's clock would reject a replay as expired. Other mail stays for its sender to trace.
local REMEMBER_SETTLED, REMEMBER_UNSETTLED = 60000, 86400000
local EXPIRED_AT_ONCE = 200
local UNREAD_SEARCHED = 20

-- Settled messages above this size count towards max_settled_bytes. HISTORY_KEPT bounds the rest.
mailbox.LARGE = 16 * 1024

mailbox.indexes = { inbox = K.inbox, unsettled = K.unsettled, history = K.history }
mailbox.index_of = { queued = K.inbox, delivered = K.unsettled, settled = K.history }

local function member_of(message)
  local answers = message.answers or ""
  return message.agent .. " " .. message.position .. " " .. message.id .. " " .. answers
end

mailbox.member_of = member_of

-- Parse a member of an index. Returns its position, id and answered id.
function mailbox.parse_member(member)
  return member:match("^%S+ (%d+) (%S+) (%S*)$")
end

-- Whether a stored state has only text and whole numbers. A forged 1e999 could not be saved again.
local function is_valid(message)
  for _, value in pairs(message) do
    local is_whole = type(value) == "number" and value % 1 == 0 and value >= 0 and value < 2 ^ 53
    if not is_whole and type(value) ~= "string" then return false end
  end
  return type(message.position) == "string" and type(message.attempt) ~= "string"
end

-- Returns a message's state, or nil if the state is missing or damaged.
function mailbox.load(agent, id)
  local message = db.load(K.mail_state, agent .. " " .. id)
  if not message or not is_valid(message) then return nil end
  message.agent, message.id, message.attempt = agent, id, message.attempt or 0
  if type(message.answers) ~= "string" then message.answers = nil end
  return message
end

function mailbox.save(message)
  local agent, id = message.agent, message.id
  message.agent, message.id = nil, nil
  db.save(K.mail_state, agent .. " " .. id, message)
  message.agent, message.id = agent, id
end

function mailbox.record(agent, id)
  return db.read("HGET", K.mail, agent .. " " .. id)
end

function mailbox.size(agent, id)
  return db.read("HSTRLEN", K.mail, agent .. " " .. id)
end

function mailbox.depth(agent)
  return db.read("ZLEXCOUNT", K.inbox, db.under(agent))
end

-- Count the messages from `sender` among an agent's newest unread mail, except the id `but`.
function mailbox.unread_from(agent, sender, but)
  local count, first, last = 0, db.under(agent)
  local members = db.read("ZREVRANGEBYLEX", K.inbox, last, first, "LIMIT", 0, UNREAD_SEARCHED)
  for _, member in ipairs(members) do
    local _, id = mailbox.parse_member(member)
    local message = id and id ~= but and mailbox.load(agent, id)
    if message and message.sender == sender then count = count + 1 end
  end
  return count
end

local function unindex(message)
  local index = mailbox.index_of[message.state]
  if index then db.write("ZREM", index, member_of(message)) end
end

-- Drop the oldest settled messages beyond HISTORY_KEPT. Call this after settling mail.
function mailbox.trim_history(agent)
  local first, last = db.under(agent)
  local excess = db.read("ZLEXCOUNT", K.history, first, last) - HISTORY_KEPT
  if excess <= 0 then return end
  for _, member in ipairs(db.read("ZRANGEBYLEX", K.history, first, last, "LIMIT", 0, excess)) do
    local _, id = mailbox.parse_member(member)
    db.write("ZREM", K.history, member)
    db.write("HDEL", K.mail, agent .. " " .. (id or ""))
  end
end

-- Add a large settled message to the total that shorten.lua keeps within budget.
local function count_as_settled(message)
  local size = mailbox.size(message.agent, message.id)
  if size <= mailbox.LARGE then return end
  local offset = db.write("HINCRBY", K.meta, "settled_bytes", size) - size
  db.write("ZADD", K.large_settled, offset, message.agent .. " " .. message.id)
  db.ring("large_settled")
end

-- Change a message's state. All state changes go through here. The message keeps its position, so a
-- requeued message returns to the front of the inbox.
function mailbox.move(message, state)
  unindex(message)
  message.state, message[state .. "_at"] = state, db.now
  mailbox.save(message)
  if mailbox.index_of[state] then
    db.write("ZADD", mailbox.index_of[state], 0, member_of(message))
  else
    db.write("HDEL", K.mail, message.agent .. " " .. message.id)
  end
  if state == "settled" then count_as_settled(message) end
  if state == "queued" then db.ring("inbox/" .. message.agent) end
end

function mailbox.add(message, record, state)
  local entry = message.agent .. " " .. message.id
  db.write("HSET", K.mail, entry, record)
  db.write("ZADD", K.mail_ids, 0, message.id .. " " .. message.agent)
  db.write("ZADD", K.mail_due, message.expires_at, entry)
  mailbox.move(message, state)
end

-- Remove every trace of a message, so that its id can be used again.
function mailbox.forget(agent, id)
  local entry, message = agent .. " " .. id, mailbox.load(agent, id)
  if message then unindex(message) end
  db.write("HDEL", K.mail, entry)
  db.write("HDEL", K.mail_state, entry)
  db.write("ZREM", K.mail_ids, id .. " " .. agent)
  db.write("ZREM", K.mail_due, entry)
  db.write("ZREM", K.large_settled, entry)
end

function mailbox.emit(what, message)
  db.emit("mail." .. what, { id = message.id, agent = message.agent, sender = message.sender })
end

-- Expire a batch of overdue mail, and forget old ids. Returns whether more may be due.
function mailbox.expire_due()
  local due = db.read("ZRANGEBYSCORE", K.mail_due, "-inf", db.now, "LIMIT", 0, EXPIRED_AT_ONCE)
  for _, entry in ipairs(due) do
    local agent, id = entry:match("^(%S*) ?(.*)$")
    local message = mailbox.load(agent, id)
    local is_settled = message and message.state == "settled"
    local remember = is_settled and REMEMBER_SETTLED or REMEMBER_UNSETTLED
    local forget_at = (message and tonumber(message.expires_at) or 0) + remember
    if forget_at <= db.now then
      db.write("ZREM", K.mail_due, entry)
      mailbox.forget(agent, id)
    else
      db.write("ZADD", K.mail_due, forget_at, entry)
      if message.state == "queued" or message.state == "delivered" then
        mailbox.move(message, "expired")
        mailbox.emit("expired", message)
      end
    end
  end
  return #due == EXPIRED_AT_ONCE
end

-- Move an inbox member and its record to quarantine. The message is marked rejected only if it
-- really was waiting, so that a replay cannot rewrite what happened to the original.
function mailbox.quarantine(agent, member, reason)
  local _, id = mailbox.parse_member(member)
  local message = id and mailbox.load(agent, id)
  local record = id and mailbox.record(agent, id) or member
  if db.write("ZREM", K.inbox, member) == 0 then return end
  local held = { agent = agent, id = id, reason = reason, at = db.now, record = record }
  db.save(K.kept_quarantine, tonumber(db.next_position()), held)
  if message and message.state == "queued" and member_of(message) == member then
    mailbox.move(message, "rejected")
  end
  db.emit("mail.rejected", { agent = agent })
end

-- Returns the message that an inbox member refers to, if its state agrees that it waits there.
function mailbox.waiting(agent, member)
  local _, id = mailbox.parse_member(member)
  local message = id and mailbox.load(agent, id)
  return message and message.state == "queued" and member_of(message) == member and message or nil
end

return mailbox
