-- Read a sheet, or commit a change to it if all that was read still stands. Both are one script so
-- that a repeated request gets the remembered commit as the answer to its first read.
--
-- A        sheet, and prefix (read the cells that begin so) or commit: {revision?, tokens (resource
--          -> the token seen, or ""), erase (prefixes), put, ttl? (ms; 0 is for ever), events,
--          release (resource -> why), renew (resource -> ms), bid?, item?, result}
-- Returns  {revision, cells}, {stale}, or {result, granted?}
local db = require "store/db"
local leases = require "coordination/leases"
local sheets = require "coordination/sheets"

local sheet, commit = A.sheet, A.commit
if (tonumber(db.read("ZSCORE", K.sheet_due, sheet)) or math.huge) <= db.now then
  sheets.destroy(sheet)
end
local revision = db.read("HGET", K.sheet_revisions, sheet) or ""

if not commit then
  local cells = {}
  for _, entry in ipairs(sheets.entries(sheet, A.prefix)) do
    cells[entry:sub(#sheet + 2)] = db.read("HGET", K.cells, entry)
  end
  return db.repeatable({ revision = revision, cells = cells })
end

if commit.revision and commit.revision ~= revision then return db.repeatable({ stale = true }) end
local held = {}
for resource, token in pairs(commit.tokens) do
  held[resource] = leases.live(resource)
  if (held[resource] and held[resource].token or "") ~= token then
    return db.repeatable({ stale = true })
  end
end

for _, prefix in ipairs(commit.erase) do sheets.erase(sheet, prefix) end
for cell, value in pairs(commit.put) do
  db.write("HSET", K.cells, sheet .. " " .. cell, value)
  db.write("ZADD", K.cell_names, 0, sheet .. " " .. cell)
end
db.write("HSET", K.sheet_revisions, sheet, db.next_position())
if commit.ttl then
  db.write("ZADD", K.sheet_due, commit.ttl == 0 and "+inf" or db.now + commit.ttl, sheet)
end
local first, last = db.under(sheet)
if db.read("ZLEXCOUNT", K.cell_names, first, last) == 0 then sheets.destroy(sheet) end

for resource, why in pairs(commit.release) do leases.remove(held[resource], why) end
for resource, ttl in pairs(commit.renew) do leases.extend(held[resource], ttl) end
for _, event in ipairs(commit.events) do db.emit(event[1], event[2]) end
db.ring("sheet/" .. sheet)
return { result = commit.result, granted = commit.bid and leases.grant(commit.bid, commit.item) }
