-- Extend a lease on its holder's word. One that has lapsed is never taken again this way.
--
-- A        resource, proof, ttl? (ms; unset means as before)
-- Returns  {lease?, done}
local db = require "store/db"
local leases = require "leases/leases"
local collections = require "leases/collections"

local lease = leases.live(A.resource)
if not leases.proves(A.proof, lease) then return { lease = lease } end
collections.outlast(leases.extend(lease, A.ttl or lease.ttl))
return db.repeatable({ lease = lease, done = true })
