-- End a lease at its holder's request or, without a proof, by force.
--
-- A        resource, proof?, why
-- Returns  {lease?, done, job?}: the lease that was found, and what became of its job
local end_lease = require "leases/ending"
local leases = require "leases/leases"

local lease = leases.live(A.resource)
if not lease or (A.proof and not leases.proves(A.proof, lease)) then return { lease = lease } end
return { lease = lease, done = true, job = end_lease(lease, A.why) }
