-- Collections: groups of sealed records that change together and expire together. Stored names
-- call a collection a `sheet`, and a record a `cell`.
--
-- cells            "COLLECTION RECORD" -> the sealed value
-- cell_names       "COLLECTION RECORD", sorted as text
-- sheet_revisions  collection -> a number that changes with every commit
-- sheet_due        collection, scored by when it expires
local db = require "store/db"
local collections = {}

collections.MONTH = 31 * 86400000
local YEAR = 12 * collections.MONTH

function collections.keys()
  return { K.cells, K.cell_names, K.sheet_revisions, K.sheet_due }
end

local function range(collection, prefix)
  local start = collection .. " " .. prefix
  return "[" .. start, "(" .. start .. "\255"
end

-- A slice of the entries of a collection whose record begins with `prefix`, from past `cursor`.
function collections.entries(collection, prefix, cursor)
  local first, last = range(collection, prefix)
  first = cursor and "(" .. cursor or first
  return db.read("ZRANGEBYLEX", K.cell_names, first, last, "LIMIT", 0, db.SLICE)
end

function collections.count(collection, prefix)
  return db.read("ZLEXCOUNT", K.cell_names, range(collection, prefix))
end

-- Erase the last slice of those records. Returns whether that was all.
function collections.erase(collection, prefix)
  local first, last = range(collection, prefix)
  local entries = db.read("ZREVRANGEBYLEX", K.cell_names, last, first, "LIMIT", 0, db.SLICE)
  if #entries > 0 then
    db.write("HDEL", K.cells, unpack(entries))
    db.write("ZREM", K.cell_names, unpack(entries))
  end
  return collections.count(collection, prefix) == 0
end

-- Set a collection's lifetime in milliseconds. With 0, it lasts while a daemon serves the project.
function collections.expire_in(collection, ttl)
  local due_before = tonumber(db.read("ZSCORE", K.sheet_due, collection)) or 0
  db.write("ZADD", K.sheet_due, ttl == 0 and "+inf" or db.now + ttl, collection)
  -- The keys that all collections share must outlast one with a lifetime of years, but only while
  -- there is one. Otherwise they get the usual expiry of a written key.
  if ttl > YEAR or (due_before > db.now + YEAR and due_before < math.huge) then
    for _, key in ipairs(collections.keys()) do
      db.write("PEXPIRE", key, math.max(ttl, collections.MONTH))
    end
  end
end

-- Keep a collection until `time` at least.
function collections.keep_until(collection, time)
  db.write("ZADD", K.sheet_due, "XX", "GT", time, collection)
end

-- Keep the collection that granted a lease, if it asked to outlast it.
function collections.outlast(lease)
  if lease.sheet then
    collections.keep_until(lease.sheet.name, lease.expires_at + lease.sheet.ttl)
  end
  return lease
end

-- Returns whether it is gone. A large collection takes several runs.
function collections.destroy(collection)
  if not collections.erase(collection, "") then return false end
  db.write("HDEL", K.sheet_revisions, collection)
  db.write("ZREM", K.sheet_due, collection)
  return true
end

return collections
