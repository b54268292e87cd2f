-- Sheets: groups of sealed cells that change together and expire together.
--
-- cells            "SHEET CELL" -> the sealed value
-- cell_names       "SHEET CELL", sorted as text
-- sheet_revisions  sheet -> a number that changes with every commit
-- sheet_due        sheet, scored by when it expires
local db = require "store/db"
local sheets = {}

-- The entries of a sheet whose cell begins with `prefix`.
function sheets.entries(sheet, prefix)
  local start = sheet .. " " .. prefix
  return db.read("ZRANGEBYLEX", K.cell_names, "[" .. start, "(" .. start .. "\255")
end

function sheets.erase(sheet, prefix)
  for _, entry in ipairs(sheets.entries(sheet, prefix)) do
    db.write("HDEL", K.cells, entry)
    db.write("ZREM", K.cell_names, entry)
  end
end

function sheets.destroy(sheet)
  sheets.erase(sheet, "")
  db.write("HDEL", K.sheet_revisions, sheet)
  db.write("ZREM", K.sheet_due, sheet)
end

return sheets
