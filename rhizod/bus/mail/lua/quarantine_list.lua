-- List what is in quarantine.
--
-- A        number? (only that one, with its record)
-- Returns  a list of {number, agent, id?, reason, at, bytes, record?}
local db = require "store/db"

local held = A.number and { [A.number] = db.load(K.kept_quarantine, A.number) }
  or db.load_all(K.kept_quarantine)
local rows = {}
for number, row in pairs(held) do
  row.number, row.bytes = tonumber(number), #tostring(row.record)
  if not A.number then row.record = nil end
  rows[#rows + 1] = row
end
return rows
