-- Who is reading. A box is "AGENT" for the inbox, or "AGENT ID" for the replies to one request.
--
-- listeners  box -> {reader, pid}: the one reader that may wait there
-- offers     box -> {reader, ids}: mail handed out and not yet confirmed, by the request that took
--            it. It stays in the inbox, and no other reader may pass it, which keeps the order.
--
-- Both stand only while the daemon that made them runs.
local db = require "store/db"
local daemons = require "store/daemons"
local readers = {}

function readers.box(agent, answers)
  return answers and agent .. " " .. answers or agent
end

local function load_live(key, box)
  local hold = db.load(key, box)
  local stands, left = daemons.stands(hold)
  if stands then return hold, left end
end

function readers.listener(box)
  return load_live(K.listeners, box)
end

function readers.offer(box)
  local offer, left = load_live(K.offers, box)
  if offer and type(offer.ids) == "table" then return offer, left end
end

function readers.save_offer(agent, box, offer)
  if next(offer.ids) then return db.save(K.offers, box, offer) end
  db.write("HDEL", K.offers, box)
  db.ring("inbox/" .. agent)
end

return readers
