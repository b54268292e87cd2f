-- List the lanes in which one daemon's mail waits.
--
-- A        daemon
-- Returns  a list of {lane, depth}
local db = require "store/db"
local outbox = require "peers/outbox"

outbox.forget_due()
local lanes, after, last = {}, "[" .. A.daemon .. ".", "(" .. A.daemon .. "/"
while true do
  local slip = db.read("ZRANGEBYLEX", K.outbox, after, last, "LIMIT", 0, 1)[1]
  if not slip then return db.repeatable(lanes) end
  local lane = slip:match("^(%S+ [^ ]+) ")
  after = lane and "(" .. lane .. "!" or "(" .. slip
  if lane then lanes[#lanes + 1] = { lane = lane, depth = outbox.depth(lane) } end
end
