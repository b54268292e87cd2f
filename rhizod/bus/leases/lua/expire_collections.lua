-- Destroy some of the collections that have expired, and list those that remain.
--
-- A        prefix? (list the collections whose name begins so)
-- Returns  {names, more: whether others may have expired}
local db = require "store/db"
local collections = require "leases/collections"

local AT_ONCE = 5

local expired = db.read("ZRANGEBYSCORE", K.sheet_due, "-inf", db.now, "LIMIT", 0, AT_ONCE)
for _, collection in ipairs(expired) do collections.destroy(collection) end
-- A collection without an expiry lasts for as long as some daemon serves its project.
for _, key in ipairs(collections.keys()) do
  local left = db.read("PTTL", key)
  if left >= 0 and left < collections.MONTH then db.write("PEXPIRE", key, collections.MONTH) end
end

local names = {}
for _, name in ipairs(A.prefix and db.read("HKEYS", K.sheet_revisions) or {}) do
  if name:sub(1, #A.prefix) == A.prefix then names[#names + 1] = name:sub(#A.prefix + 1) end
end
return db.repeatable({ names = names, more = #expired > 0 })
