-- Release a reader's holds on one box. Unconfirmed mail becomes available again, in its old place.
--
-- A  agent, reader, answers?, listener (release the slot), and which mail to release: all, the
--    `ids`, or what the `request` took. With `unseen`, the attempt is not counted.
local db = require "store/db"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

local box = readers.box(A.agent, A.answers)
local listener, offer = readers.listener(box), readers.offer(box)

if A.listener and listener and listener.reader == A.reader then
  db.write("HDEL", K.listeners, box)
  if A.answers then db.ring("inbox/" .. A.agent) end
end

if offer and offer.reader == A.reader then
  local named = {}
  for _, id in ipairs(A.ids or {}) do named[id] = true end
  for id, request in pairs(offer.ids) do
    if A.all or named[id] or request == A.request then
      offer.ids[id] = nil
      local message = A.unseen and mailbox.load(A.agent, id)
      if message and message.state == "queued" then
        message.attempt = math.max(message.attempt - 1, 0)
        mailbox.save(message)
      end
      db.ring("inbox/" .. A.agent)
    end
  end
  readers.save_offer(A.agent, box, offer)
end
return db.repeatable(nil)
