-- Undo a bid whose caller has left: give up its place in line, and whatever it won meanwhile.
--
-- A        bid
-- Returns  the token of the lease that the bid had won, if any
local db = require "store/db"
local end_lease = require "leases/ending"
local leases = require "leases/leases"
local line = require "leases/line"

local waiters = line.load(A.bid)
local waiter = waiters[line.place_of(A.bid, waiters) or 0]
if waiter and waiter.bid_at <= A.bid.bid_at then line.leave(A.bid, waiters) end

local won = leases.won_by(A.bid)
if not won or won.bid_at > A.bid.bid_at then return db.repeatable(nil) end
end_lease(won, "returned")
return db.repeatable(won.token)
