-- Read a collection, or commit a change to it if all that was read still stands. Both are one
-- script so that a repeated request gets the remembered commit as the answer to its first read.
--
-- A        collection, and either prefix and cursor? (read a slice of the records that begin so) or
--          commit: {revision?, tokens (resource -> the token seen, or ""), erase (prefixes), put,
--          ttl? (ms; 0 is for ever), least_ttl? (ms), events, release (resource -> why), renew
--          (resource -> ms), bid?, item?, result}
-- Returns  {revision, records, cursor?}, {stale} (start again), or {result, granted?}
local db = require "store/db"
local leases = require "leases/leases"
local collections = require "leases/collections"
local turns = require "leases/turns"

local collection, commit = A.collection, A.commit
local expires_at = tonumber(db.read("ZSCORE", K.sheet_due, collection)) or math.huge
if expires_at <= db.now and not collections.destroy(collection) then
  return db.repeatable({ stale = true })
end
local revision = db.read("HGET", K.sheet_revisions, collection) or ""

if not commit then
  local found, size = { revision = revision, records = {} }, 0
  for count, entry in ipairs(collections.entries(collection, A.prefix, A.cursor)) do
    local value = db.read("HGET", K.cells, entry) or ""
    found.records[entry:sub(#collection + 2)], size = value, size + #value
    if count == db.SLICE or size >= db.SLICE_BYTES then
      found.cursor = entry
      break
    end
  end
  return db.repeatable(found)
end

local line = turns.load(collection)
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
local to_erase = 0
for _, prefix in ipairs(commit.erase) do
  to_erase = to_erase + collections.count(collection, prefix)
  if to_erase > db.SLICE then
    collections.erase(collection, prefix)
    db.write("HSET", K.sheet_revisions, collection, db.next_position())
    return db.repeatable({ stale = true })
  end
end

for _, prefix in ipairs(commit.erase) do collections.erase(collection, prefix) end
for record, value in pairs(commit.put) do
  db.write("HSET", K.cells, collection .. " " .. record, value)
  db.write("ZADD", K.cell_names, 0, collection .. " " .. record)
end
db.write("HSET", K.sheet_revisions, collection, db.next_position())
if commit.ttl then collections.expire_in(collection, commit.ttl) end
if commit.least_ttl then
  collections.keep_until(collection, db.now + commit.least_ttl)
  if commit.bid then commit.bid.sheet = { name = collection, ttl = commit.least_ttl } end
end
if collections.count(collection, "") == 0 then collections.destroy(collection) end
turns.leave(collection, line)

for resource, why in pairs(commit.release) do leases.remove(held[resource], why) end
for resource, ttl in pairs(commit.renew) do leases.extend(held[resource], ttl) end
for _, event in ipairs(commit.events) do db.emit(event[1], event[2]) end
db.ring("sheet/" .. collection)
local granted = commit.bid and collections.outlast(leases.grant(commit.bid, commit.item))
return { result = commit.result, granted = granted }
