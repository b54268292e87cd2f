-- Read live leases: the named ones, one holder's, one kind's, or all.
--
-- A        resources?, holder?, kind?
-- Returns  a list of leases
local db = require "store/db"
local leases = require "coordination/leases"

if A.holder then return leases.under(A.holder) end
local found = {}
for _, resource in ipairs(A.resources or db.read("HKEYS", K.leases)) do
  if not A.kind or resource:match("^[^:]*") == A.kind then
    found[#found + 1] = leases.live(resource)
  end
end
return found
