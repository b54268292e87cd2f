-- The lines in which bids wait for a lease, first come, first served.
-- `lease_lines` maps a line's name to its bids, oldest first.
local db = require "store/db"
local daemons = require "store/daemons"
local leases = require "leases/leases"
local line = {}

function line.load(bid)
  return db.load(K.lease_lines, leases.line_of(bid)) or {}
end

function line.save(bid, waiters)
  local name = leases.line_of(bid)
  if #waiters > 0 then return db.save(K.lease_lines, name, waiters) end
  db.write("HDEL", K.lease_lines, name)
end

function line.place_of(bid, waiters)
  for place, waiter in ipairs(waiters) do
    if waiter.ticket == bid.ticket and waiter.holder == bid.holder then return place end
  end
end

function line.leave(bid, waiters)
  local place = line.place_of(bid, waiters)
  if not place then return end
  table.remove(waiters, place)
  line.save(bid, waiters)
  db.ring("line/" .. leases.line_of(bid))
end

-- Return the waiters whose daemon still runs.
function line.present(waiters)
  local present = {}
  for _, waiter in ipairs(waiters) do
    if daemons.stands(waiter) then present[#present + 1] = waiter end
  end
  return present
end

return line
