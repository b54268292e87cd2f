-- Sheets: groups of sealed cells that change together and expire together.
--
-- cells            "SHEET CELL" -> the sealed value
-- cell_names       "SHEET CELL", sorted as text
-- sheet_revisions  sheet -> a number that changes with every commit
-- sheet_due        sheet, scored by when it expires
local db = require "store/db"
local sheets = {}

sheets.MONTH = 31 * 86400000
local YEAR = 12 * sheets.MONTH

function sheets.keys()
  return { K.cells, K.cell_names, K.sheet_revisions, K.sheet_due }
end

local function range(sheet, prefix)
  local start = sheet .. " " .. prefix
  return "[" .. start, "(" .. start .. "\255"
end

-- A slice of the entries of a sheet whose cell begins with `prefix`, from past `cursor`.
function sheets.entries(sheet, prefix, cursor)
  local first, last = range(sheet, prefix)
  first = cursor and "(" .. cursor or first
  return db.read("ZRANGEBYLEX", K.cell_names, first, last, "LIMIT", 0, db.SLICE)
end

function sheets.count(sheet, prefix)
  return db.read("ZLEXCOUNT", K.cell_names, range(sheet, prefix))
end

-- Erase the last slice of those cells. Returns whether that was all.
function sheets.erase(sheet, prefix)
  local first, last = range(sheet, prefix)
  local entries = db.read("ZREVRANGEBYLEX", K.cell_names, last, first, "LIMIT", 0, db.SLICE)
  if #entries > 0 then
    db.write("HDEL", K.cells, unpack(entries))
    db.write("ZREM", K.cell_names, unpack(entries))
  end
  return sheets.count(sheet, prefix) == 0
end

-- Set a collection's lifetime in milliseconds. With 0, it lasts while a daemon serves the project.
function sheets.expire_in(sheet, ttl)
  local due_before = tonumber(db.read("ZSCORE", K.sheet_due, sheet)) or 0
  db.write("ZADD", K.sheet_due, ttl == 0 and "+inf" or db.now + ttl, sheet)
  -- The keys that all collections share must outlast one with a lifetime of years, but only while
  -- there is one. Otherwise they get the usual expiry of a written key.
  if ttl > YEAR or (due_before > db.now + YEAR and due_before < math.huge) then
    for _, key in ipairs(sheets.keys()) do db.write("PEXPIRE", key, math.max(ttl, sheets.MONTH)) end
  end
end

-- Keep a sheet until `time` at least.
function sheets.keep_until(sheet, time)
  db.write("ZADD", K.sheet_due, "XX", "GT", time, sheet)
end

-- Keep the sheet that granted a lease, if it asked to outlast it.
function sheets.outlast(lease)
  if lease.sheet then sheets.keep_until(lease.sheet.name, lease.expires_at + lease.sheet.ttl) end
  return lease
end

-- Returns whether it is gone. A large sheet takes several runs.
function sheets.destroy(sheet)
  if not sheets.erase(sheet, "") then return false end
  db.write("HDEL", K.sheet_revisions, sheet)
  db.write("ZREM", K.sheet_due, sheet)
  return true
end

return sheets
