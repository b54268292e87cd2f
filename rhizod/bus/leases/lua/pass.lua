-- Pass the floor to the first in line or, if `successor` is given, to that agent, waiting or not.
--
-- A        bid (names the floor), proof? (without it, by force), successor? (the recipient's bid),
--          ttl? (ms)
-- Returns  {lease?, done, granted?}
local db = require "store/db"
local leases = require "leases/leases"
local line = require "leases/line"

local lease = leases.live(leases.resource(A.bid))
if lease and A.proof and not leases.proves(A.proof, lease) then return { lease = lease } end
if lease then leases.remove(lease, leases.proves(A.bid, lease) and "released" or "freed") end

local waiters, recipient = line.load(A.bid), A.successor
for _, waiter in ipairs(line.present(waiters)) do
  if not A.successor or waiter.holder == A.successor.holder then
    recipient = waiter
    line.leave(waiter, waiters)
    db.ring("ticket/" .. waiter.ticket)
    break
  end
end
-- `passed` marks a floor that its recipient did not ask for.
if recipient then
  recipient.ttl, recipient.passed = A.ttl or recipient.ttl, recipient == A.successor
end
return { lease = lease, done = true, granted = recipient and leases.grant(recipient) }
