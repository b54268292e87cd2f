-- Destroy some of the sheets that have expired, and list those that there are.
--
-- A        prefix? (list the sheets whose name begins so)
-- Returns  {names, more: whether others may have expired}
local db = require "store/db"
local sheets = require "leases/sheets"

local SHEETS_AT_ONCE = 5

local expired = db.read("ZRANGEBYSCORE", K.sheet_due, "-inf", db.now, "LIMIT", 0, SHEETS_AT_ONCE)
for _, sheet in ipairs(expired) do sheets.destroy(sheet) end
-- A sheet without an expiry lasts for as long as some daemon serves its project.
for _, key in ipairs(sheets.keys()) do
  local left = db.read("PTTL", key)
  if left >= 0 and left < sheets.MONTH then db.write("PEXPIRE", key, sheets.MONTH) end
end

local names = {}
for _, sheet in ipairs(A.prefix and db.read("HKEYS", K.sheet_revisions) or {}) do
  if sheet:sub(1, #A.prefix) == A.prefix then names[#names + 1] = sheet:sub(#A.prefix + 1) end
end
return db.repeatable({ names = names, more = #expired > 0 })
