-- Read the line of bids that wait for a resource.
--
-- A        kind, scope
-- Returns  the bids that wait, oldest first
local line = require "leases/line"

return line.present(line.load(A))
