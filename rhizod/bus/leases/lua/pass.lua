-- Hand the floor on: to the first in line or, with `heir`, to one agent, waiting or not.
--
-- A        bid (names the floor), proof? (without it, by force), heir? (a bid), ttl? (ms)
-- Returns  {lease?, done, granted?}
local db = require "store/db"
local leases = require "leases/leases"
local line = require "leases/line"

local lease = leases.live(leases.resource(A.bid))
if lease and A.proof and not leases.proves(A.proof, lease) then return { lease = lease } end
if lease then leases.remove(lease, leases.proves(A.bid, lease) and "released" or "freed") end

local waiters, heir = line.load(A.bid), A.heir
for _, waiter in ipairs(line.present(waiters)) do
  if not A.heir or waiter.holder == A.heir.holder then
    heir = waiter
    line.leave(waiter, waiters)
    db.ring("ticket/" .. waiter.ticket)
    break
  end
end
if heir then heir.ttl, heir.passed = A.ttl or heir.ttl, heir == A.heir end
return { lease = lease, done = true, granted = heir and leases.grant(heir) }
