-- Destroy the sheets that have expired, and list the rest.
--
-- A        prefix? (list the sheets whose name begins so)
-- Returns  their names
local db = require "store/db"
local sheets = require "coordination/sheets"

local MONTH = 31 * 86400000

for _, sheet in ipairs(db.read("ZRANGEBYSCORE", K.sheet_due, "-inf", db.now)) do
  sheets.destroy(sheet)
end
-- A sheet without an expiry lasts for as long as some daemon serves its project.
for _, key in ipairs({ K.cells, K.cell_names, K.sheet_revisions, K.sheet_due }) do
  local left = db.read("PTTL", key)
  if left >= 0 and left < MONTH then db.write("PEXPIRE", key, MONTH) end
end

local names = {}
for _, sheet in ipairs(A.prefix and db.read("HKEYS", K.sheet_revisions) or {}) do
  if sheet:sub(1, #A.prefix) == A.prefix then names[#names + 1] = sheet:sub(#A.prefix + 1) end
end
return db.repeatable(names)
