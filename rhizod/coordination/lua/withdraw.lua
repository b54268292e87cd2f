-- Undo a bid whose caller has left: give up its place in line, and whatever it won meanwhile.
--
-- A        bid
-- Returns  the token of what it had won
local db = require "store/db"
local end_lease = require "coordination/ending"
local leases = require "coordination/leases"
local line = require "coordination/line"

line.leave(A.bid, line.load(A.bid))
local won = leases.won_by(A.bid)
if won then end_lease(won, "returned") end
return db.repeatable(won and won.token)
