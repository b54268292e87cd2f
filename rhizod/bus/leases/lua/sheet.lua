-- Read a sheet, or commit a change to it if all that was read still stands. Both are one script so
-- that a repeated request gets the remembered commit as the answer to its first read.
--
-- A        sheet, and prefix and cursor? (read a slice of the cells that begin so) or commit:
--          {revision?, tokens (resource -> the token seen, or ""), erase (prefixes), put, ttl? (ms;
--          0 is for ever), least_ttl? (ms), events, release (resource -> why), renew (resource ->
--          ms), bid?, item?, result}
-- Returns  {revision, cells, cursor?}, {stale} (start again), or {result, granted?}
local db = require "store/db"
local leases = require "leases/leases"
local sheets = require "leases/sheets"
local turns = require "leases/turns"

local sheet, commit = A.sheet, A.commit
local has_expired = (tonumber(db.read("ZSCORE", K.sheet_due, sheet)) or math.huge) <= db.now
if has_expired and not sheets.destroy(sheet) then return db.repeatable({ stale = true }) end
local revision = db.read("HGET", K.sheet_revisions, sheet) or ""

if not commit then
  local found, size = { revision = revision, cells = {} }, 0
  for count, entry in ipairs(sheets.entries(sheet, A.prefix, A.cursor)) do
    local value = db.read("HGET", K.cells, entry) or ""
    found.cells[entry:sub(#sheet + 2)], size = value, size + #value
    if count == db.SLICE or size >= db.SLICE_BYTES then
      found.cursor = entry
      break
    end
  end
  return db.repeatable(found)
end

local line = turns.load(sheet)
local is_out_of_turn = #line > 0 and turns.place_in(line) ~= 1
if is_out_of_turn or (commit.revision and commit.revision ~= revision) then
  return db.repeatable({ stale = true })
end
local held = {}
for resource, token in pairs(commit.tokens) do
  held[resource] = leases.live(resource)
  if (held[resource] and held[resource].token or "") ~= token then
    return db.repeatable({ stale = true })
  end
end

-- What is too much to erase at once goes beforehand, a slice in each run.
local doomed = 0
for _, prefix in ipairs(commit.erase) do
  doomed = doomed + sheets.count(sheet, prefix)
  if doomed > db.SLICE then
    sheets.erase(sheet, prefix)
    db.write("HSET", K.sheet_revisions, sheet, db.next_position())
    return db.repeatable({ stale = true })
  end
end

for _, prefix in ipairs(commit.erase) do sheets.erase(sheet, prefix) end
for cell, value in pairs(commit.put) do
  db.write("HSET", K.cells, sheet .. " " .. cell, value)
  db.write("ZADD", K.cell_names, 0, sheet .. " " .. cell)
end
db.write("HSET", K.sheet_revisions, sheet, db.next_position())
if commit.ttl then sheets.expire_in(sheet, commit.ttl) end
if commit.least_ttl then
  sheets.keep_until(sheet, db.now + commit.least_ttl)
  if commit.bid then commit.bid.sheet = { name = sheet, ttl = commit.least_ttl } end
end
if sheets.count(sheet, "") == 0 then sheets.destroy(sheet) end
turns.leave(sheet, line)

for resource, why in pairs(commit.release) do leases.remove(held[resource], why) end
for resource, ttl in pairs(commit.renew) do leases.extend(held[resource], ttl) end
for _, event in ipairs(commit.events) do db.emit(event[1], event[2]) end
db.ring("sheet/" .. sheet)
local granted = commit.bid and sheets.outlast(leases.grant(commit.bid, commit.item))
return { result = commit.result, granted = granted }
