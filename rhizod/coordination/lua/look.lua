-- Read live leases: the named ones, one holder's, or all.
--
-- A        resources?, holder?
-- Returns  a list of leases
local db = require "store/db"
local leases = require "coordination/leases"

if A.holder then return leases.under(A.holder) end
local found = {}
for _, resource in ipairs(A.resources or db.read("HKEYS", K.leases)) do
  found[#found + 1] = leases.live(resource)
end
return found
