-- Remove the listeners and offers of daemons that have stopped.
--
-- A        dry_run
-- Returns  {pruned: agents, foreign: list of {agent, pid} that listen through other daemons}
local db = require "store/db"
local daemons = require "store/daemons"

local pruned, foreign = {}, {}
for box, listener in pairs(db.load_all(K.listeners)) do
  if not daemons.stands(listener) then
    pruned[#pruned + 1] = box
    if not A.dry_run then db.write("HDEL", K.listeners, box) end
  elseif listener.daemon ~= db.daemon then
    foreign[#foreign + 1] = { agent = box, pid = tonumber(listener.pid) or 0 }
  end
end
for box, offer in pairs(A.dry_run and {} or db.load_all(K.offers)) do
  if not daemons.stands(offer) then db.write("HDEL", K.offers, box) end
end
return { pruned = pruned, foreign = foreign }
