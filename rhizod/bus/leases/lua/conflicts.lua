-- Find other agents' file locks on some paths. It stops early if the matching takes long.
--
-- A        paths, agent
-- Returns  for each path that it got to, in order, a lock or false
local paths = require "leases/paths"

local STEPS_AT_ONCE = 5000

local function is_anothers(lock) return lock.holder ~= A.agent end

local found = {}
for i, path in ipairs(A.paths) do
  found[i] = paths.first_lock_over(path, is_anothers) or false
  if paths.steps > STEPS_AT_ONCE then break end
end
return found
