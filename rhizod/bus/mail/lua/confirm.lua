-- Mark mail as delivered and, if asked, as settled. Repeating the call changes nothing.
--
-- A        agent, ids, settle, ack (also record an acknowledgement)
-- Returns  a list of states, with "unknown" for an id that the agent does not have
local db = require "store/db"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

local offers = {}

local function remove_from_offer(box, id)
  if offers[box] == nil then offers[box] = readers.offer(box) or false end
  if offers[box] then offers[box].ids[id] = nil end
end

-- Move one message forward as far as the arguments ask. Returns its state.
local function advance(message)
  remove_from_offer(A.agent, message.id)
  if message.answers then
    remove_from_offer(readers.box(A.agent, message.answers), message.id)
  end
  if message.state == "queued" and message.attempt > 0 then
    message.delivered_at = db.now
    mailbox.move(message, A.settle and "settled" or "delivered")
    mailbox.emit("delivered", message)
  elseif message.state == "delivered" and A.settle then
    mailbox.move(message, "settled")
  end
  if message.state == "settled" and A.ack and not message.acked_at then
    message.acked_at = db.now
    mailbox.save(message)
    mailbox.emit("acked", message)
  end
  return message.state
end

local states = {}
for i, id in ipairs(A.ids) do
  local message = mailbox.load(A.agent, id)
  states[i] = message and advance(message) or "unknown"
end
for box, offer in pairs(offers) do
  if offer then readers.save_offer(A.agent, box, offer) end
end
if A.settle then mailbox.trim_history(A.agent) end
return db.repeatable(states)
