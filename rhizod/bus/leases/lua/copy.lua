-- Bring a guest's copy of its home's leases up to date, and record what happened on other hosts.
--
-- A  put (leases, with `left` and `age` in place of times), drop (resources), events
local db = require "store/db"
local leases = require "leases/leases"

local function drop(resource)
  local old = leases.load(resource)
  if old and old.is_copy then leases.erase(old) end
  if resource:find("^task:") then db.ring("sheet/tasks") end
end

for _, resource in ipairs(A.drop) do drop(resource) end
for _, lease in ipairs(A.put) do
  drop(lease.resource)
  lease.is_copy, lease.ticket, lease.expires_at = true, "copy", db.now + lease.left
  lease.acquired_at = db.now - lease.age
  db.save(K.leases, lease.resource, lease)
  leases.index(lease)
end
for _, event in ipairs(A.events) do db.emit(event.kind, event) end
return db.repeatable(nil)
