-- Read a slice of the live leases: the named ones, one holder's, or those whose resource begins
-- with a prefix.
--
-- A        resources?, holder?, prefix?, cursor?, with_lapsed? (include those not yet reaped)
-- Returns  {leases, cursor? (where the next slice starts)}
local db = require "store/db"
local leases = require "leases/leases"

local resources, cursor = A.resources or {}, nil
if A.holder then
  local first, last = db.under(A.holder)
  first = A.cursor and "(" .. A.cursor or first
  local entries = db.read("ZRANGEBYLEX", K.lease_holders, first, last, "LIMIT", 0, db.SLICE)
  for i, entry in ipairs(entries) do resources[i] = entry:match("%S*$") end
  cursor = entries[db.SLICE]
elseif not A.resources then
  resources, cursor = db.scan(K.leases, A.cursor, A.prefix)
end

local found, load = {}, A.with_lapsed and leases.load or leases.live
for _, resource in ipairs(resources) do found[#found + 1] = load(resource) end
return { leases = found, cursor = cursor }
