-- List the lanes in which one daemon's mail waits.
--
-- A        daemon
-- Returns  a list of {lane, depth}
local db = require "store/db"
local outbox = require "peers/outbox"

outbox.forget_due()
local lanes, after, last = {}, "[" .. A.daemon .. ".", "(" .. A.daemon .. "/"
while true do
  local sort_key = db.read("ZRANGEBYLEX", K.outbox, after, last, "LIMIT", 0, 1)[1]
  if not sort_key then return db.repeatable(lanes) end
  local lane = sort_key:match("^(%S+ [^ ]+) ")
  after = lane and "(" .. lane .. "!" or "(" .. sort_key
  if lane then lanes[#lanes + 1] = { lane = lane, depth = outbox.depth(lane) } end
end
