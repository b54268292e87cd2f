-- Offer an agent's oldest mail to one reader. It leaves the inbox only by confirm.lua.
--
-- A        agent, reader, count, bytes, answers? (only replies to this id), only? (a set of ids),
--          and for a reader that will wait:
--          listener {pid, force, stays (keep the slot after getting mail)}
-- Returns  {closed}, {rival: the other listener}, or {mail: list of {id, slip, record, attempt},
--          retry_in? (ms)}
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
    return { rival = { reader = listener.reader, pid = tonumber(listener.pid), here = here } }
  end
  listener = nil
  db.write("HDEL", K.listeners, box)
  readers.save_offer(A.agent, box, { ids = {} })
end

-- A reply belongs to the request that is waiting for it, if one is.
local function belongs_here(answers)
  if A.answers then return answers == A.answers end
  if not answers or answers == "" then return true end
  local other = readers.box(A.agent, answers)
  return not (readers.listener(other) or readers.offer(other))
end

-- The slips of the mail that is asked for, unless some must be searched for, as forged ones must.
local function slips_by_id()
  local slips = {}
  for id in pairs(A.only) do
    local message = mailbox.load(A.agent, id)
    local slip = message and message.state == "queued" and mailbox.slip_of(message)
    if not slip or not db.read("ZSCORE", K.inbox, slip) then return nil end
    slips[#slips + 1] = slip
  end
  table.sort(slips)
  return slips
end

-- A request's listener passes over the mail that came before its first reply just once, a slice in
-- each run, and notes how far it got. Returns whether there is more to pass over.
local function pass_over_other_mail()
  local first, last = db.under(A.agent)
  first = type(listener.passed) == "string" and "(" .. listener.passed or first
  local slips = db.read("ZRANGEBYLEX", K.inbox, first, last, "LIMIT", 0, db.SLICE)
  if #slips < db.SLICE then return false end
  for _, slip in ipairs(slips) do
    if select(3, mailbox.read_slip(slip)) == A.answers then return false end
  end
  listener.passed = slips[#slips]
  db.save(K.listeners, box, listener)
  return true
end

local function collect(offer)
  local mail, size, named = {}, 0, A.only and slips_by_id()
  local first, last = db.under(A.agent)
  if listener and type(listener.passed) == "string" then first = "(" .. listener.passed end
  repeat
    local slips = named or db.read("ZRANGEBYLEX", K.inbox, first, last, "LIMIT", 0, page)
    for _, slip in ipairs(slips) do
      first = "(" .. slip
      local _, id, answers = mailbox.read_slip(slip)
      local taken_by = offer.ids[id or ""]
      local is_wanted = not A.only or A.only[id or ""]
      if is_wanted and belongs_here(answers) and (not taken_by or taken_by == db.request) then
        local message = mailbox.waiting(A.agent, slip)
        if message then
          if not taken_by then
            offer.ids[id], message.attempt = db.request, message.attempt + 1
            mailbox.save(message)
          end
          local record = mailbox.record(A.agent, id) or ""
          mail[#mail + 1] = { id = id, slip = slip, record = record, attempt = message.attempt }
          size = size + #record
          if #mail >= A.count or size >= A.bytes then return mail end
        else
          mailbox.quarantine(A.agent, slip, "replay")
        end
      end
    end
  until named or #slips == 0
  return mail
end

local mail, retry_in = {}, nil
local offer, left = readers.offer(box)
if A.count == 0 or (mailbox.expire_due() and A.listener) then
  retry_in = 0
elseif A.answers and listener and pass_over_other_mail() then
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
