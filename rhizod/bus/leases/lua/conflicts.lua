-- Find other agents' file locks on some paths. Stops early if the matching takes long.
--
-- A        paths, agent
-- Returns  a lock or false for each path that was checked, in order
local paths = require "leases/paths"

local STEPS_AT_ONCE = 5000

local function is_anothers(lock) return lock.holder ~= A.agent end

local found = {}
for i, path in ipairs(A.paths) do
  found[i] = paths.first_lock_over(path, is_anothers) or false
  if paths.steps > STEPS_AT_ONCE then break end
end
return found
