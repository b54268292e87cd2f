-- Find other agents' file locks on some paths.
--
-- A        paths, agent
-- Returns  for each path in order, a lock or false
local paths = require "coordination/paths"

local found = {}
for i, path in ipairs(A.paths) do
  found[i] = paths.first_lock_over(path, function(lock) return lock.holder ~= A.agent end) or false
end
return found
