-- End the leases that have lapsed.
--
-- Returns  the milliseconds until this script should run again, or nil
local db = require "store/db"
local end_lease = require "leases/ending"
local leases = require "leases/leases"

for _, resource in ipairs(db.read("ZRANGEBYSCORE", K.lease_due, "-inf", db.now, "LIMIT", 0, 100)) do
  db.write("ZREM", K.lease_due, resource)
  local lease = leases.load(resource)
  if lease then end_lease(lease, "lapsed") end
end

-- `reap_at` is when the reapers will next run. A new lease rings them only if it lapses sooner.
local planned = tonumber(db.read("HGET", K.meta, "reap_at")) or 0
local first = tonumber(db.read("ZRANGE", K.lease_due, 0, 0, "WITHSCORES")[2])
if first and (planned <= db.now or first < planned) then
  db.write("HSET", K.meta, "reap_at", first)
  planned = first
end
return db.repeatable((first or planned > db.now) and math.max(planned - db.now, 0) or nil)
