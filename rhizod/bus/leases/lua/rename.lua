-- Put a lease under its holder's new name. The token stays.
--
-- A  resource, proof, holder, terms
local db = require "store/db"
local leases = require "leases/leases"

local lease = leases.live(A.resource)
if not leases.proves(A.proof, lease) then return nil end
db.write("ZREM", K.lease_holders, leases.holder_entry(lease))
lease.holder, lease.terms = A.holder, A.terms
db.save(K.leases, A.resource, lease)
db.write("ZADD", K.lease_holders, 0, leases.holder_entry(lease))
return db.repeatable(nil)
