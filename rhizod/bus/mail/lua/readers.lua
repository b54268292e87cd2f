-- The listeners and offers of mail's readers. Both are kept by box: "AGENT" for an inbox, or "AGENT
-- ID" for the replies to one request.
--
-- listeners  box -> {reader, pid}: the one reader that may wait there
-- offers     box -> {reader, ids}: mail that was offered and is not yet confirmed. `ids` maps each
--            id to the request that took it. Offered mail stays in the inbox and blocks other
--            readers, which keeps delivery in order.
--
-- Both are valid only while the daemon that made them runs.
local db = require "store/db"
local daemons = require "store/daemons"
local readers = {}

function readers.box(agent, answers)
  return answers and agent .. " " .. answers or agent
end

-- Returns a listener or offer if its daemon still runs and, for another daemon's, the ms left.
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

-- Save an offer. If it is empty, delete it and wake the readers that it blocked.
function readers.save_offer(agent, box, offer)
  if next(offer.ids) then return db.save(K.offers, box, offer) end
  db.write("HDEL", K.offers, box)
  db.ring("inbox/" .. agent)
end

return readers
