-- Extend a lease that ran out only because the whole machine stood still. It runs ahead of every
-- other script, so nobody has seen the lease lapse.
--
-- A        resource, token
local db = require "store/db"
local leases = require "leases/leases"
local collections = require "leases/collections"

local lease = leases.load(A.resource)
if lease and lease.token == A.token then
  collections.outlast(leases.extend(lease, lease.ttl))
  db.ring("renewal")
end
return db.repeatable(nil)
