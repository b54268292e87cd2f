-- Offer an agent's oldest mail to one reader. The mail stays in the inbox until confirm.lua runs.
--
-- A        agent, reader, count, bytes, answers? (only replies to this id), only? (a set of ids),
--          and for a reader that will wait:
--          listener {pid, force, stays (keep the slot after getting mail)}
-- Returns  {closed}, {other_listener: {reader, pid, here (on this daemon)}}, or
--          {mail: list of {id, member, record, attempt}, retry_in? (ms)}
local db = require "store/db"
local daemons = require "store/daemons"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

local page = A.answers and 100 or math.min(A.count + 1, 100)
local box = readers.box(A.agent, A.answers)

local listener = readers.listener(box)
local can_close = A.listener and not (A.answers and A.agent == "human") -- a person can always ask
if can_close and (db.load(K.agents, A.agent) or {}).closed then return { closed = true } end
if A.listener and listener and listener.reader ~= A.reader then
  if not A.listener.force then
    local here = listener.daemon == db.daemon
    local other = { reader = listener.reader, pid = tonumber(listener.pid), here = here }
    return { other_listener = other }
  end
  listener = nil
  db.write("HDEL", K.listeners, box)
  readers.save_offer(A.agent, box, { ids = {} })
end

-- Whether a message with this `answers` belongs in this box. A reply belongs to the request that is
-- waiting for it, and otherwise to the inbox.
local function belongs_here(answers)
  if A.answers then return answers == A.answers end
  if not answers or answers == "" then return true end
  local other = readers.box(A.agent, answers)
  return not (readers.listener(other) or readers.offer(other))
end

-- Returns the inbox members for the ids in A.only. Returns nil if any cannot be found from its
-- state, as with forged mail, and the caller must then scan the inbox.
local function members_by_id()
  local members = {}
  for id in pairs(A.only) do
    local message = mailbox.load(A.agent, id)
    local member = message and message.state == "queued" and mailbox.member_of(message)
    if not member or not db.read("ZSCORE", K.inbox, member) then return nil end
    members[#members + 1] = member
  end
  table.sort(members)
  return members
end

-- Advance a request's listener past one slice of mail that has no reply to the request.
-- `listener.passed` records the progress, so that mail is scanned once. Returns whether it
-- advanced.
local function skip_other_mail()
  local first, last = db.under(A.agent)
  first = type(listener.passed) == "string" and "(" .. listener.passed or first
  local members = db.read("ZRANGEBYLEX", K.inbox, first, last, "LIMIT", 0, db.SLICE)
  if #members < db.SLICE then return false end
  for _, member in ipairs(members) do
    if select(3, mailbox.parse_member(member)) == A.answers then return false end
  end
  listener.passed = members[#members]
  db.save(K.listeners, box, listener)
  return true
end

-- Add the oldest eligible messages to `offer`, and return them. Quarantines replayed members.
local function collect(offer)
  local mail, size, named = {}, 0, A.only and members_by_id()
  local first, last = db.under(A.agent)
  if listener and type(listener.passed) == "string" then first = "(" .. listener.passed end
  repeat
    local members = named or db.read("ZRANGEBYLEX", K.inbox, first, last, "LIMIT", 0, page)
    for _, member in ipairs(members) do
      first = "(" .. member
      local _, id, answers = mailbox.parse_member(member)
      local taken_by = offer.ids[id or ""]
      local is_wanted = not A.only or A.only[id or ""]
      if is_wanted and belongs_here(answers) and (not taken_by or taken_by == db.request) then
        local message = mailbox.waiting(A.agent, member)
        if message then
          if not taken_by then
            offer.ids[id], message.attempt = db.request, message.attempt + 1
            mailbox.save(message)
          end
          local record = mailbox.record(A.agent, id) or ""
          mail[#mail + 1] = { id = id, member = member, record = record, attempt = message.attempt }
          size = size + #record
          if #mail >= A.count or size >= A.bytes then return mail end
        else
          mailbox.quarantine(A.agent, member, "replay")
        end
      end
    end
  until named or #members == 0
  return mail
end

local mail, retry_in = {}, nil
local offer, left = readers.offer(box)
if A.count == 0 or (mailbox.expire_due() and A.listener) then
  retry_in = 0
elseif A.answers and listener and skip_other_mail() then
  retry_in = 0
elseif offer and offer.reader ~= A.reader then
  retry_in = left
else
  offer = offer or daemons.stamp({ reader = A.reader, ids = {} })
  mail = collect(offer)
  if #mail > 0 then readers.save_offer(A.agent, box, offer) end
end

if A.listener then
  local listens = #mail == 0 or A.listener.stays
  if listens and not listener then
    db.save(K.listeners, box, daemons.stamp({ reader = A.reader, pid = A.listener.pid }))
  elseif listener and not listens then
    db.write("HDEL", K.listeners, box)
  end
end
return db.repeatable({ mail = mail, retry_in = retry_in })
