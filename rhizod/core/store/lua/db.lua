-- The runtime of every script: the server's clock, idempotent writes that refresh each key's
-- expiry, the doorbell, and the event log.
--
-- KEYS[1]  where this request's result is remembered
-- ARGV     arguments, request id, daemon id, daemon boot id, doorbell channel, key space,
--          milliseconds that a written key must live, and "1" if the daemon must have joined
local db = { request = ARGV[2], daemon = ARGV[3], boot = ARGV[4] }

local DAY = 86400000
local REMEMBER = 120000
local EVENTS_KEPT = 10000

-- The most records, and bytes, that one script handles. The server runs nothing else meanwhile.
db.SLICE, db.SLICE_BYTES = 200, 256 * 1024

local clock = redis.call("TIME")
db.now = clock[1] * 1000 + math.floor(clock[2] / 1000)
db.microseconds = clock[1] * 1000000 + clock[2]

-- These commands only remove data, so the key's expiry needs no refresh after them.
local REMOVES = { HDEL = true, ZREM = true }

local written, rung, topics, remember = {}, {}, {}, true
local call = redis.call

db.read = call

function db.write(command, key, ...)
  written[key] = written[key] or not REMOVES[command]
  return call(command, key, ...)
end

-- A table from its JSON, or nil if that is absent or damaged.
function db.decode(text)
  if not text then return nil end
  local ok, value = pcall(cjson.decode, text)
  return ok and type(value) == "table" and value or nil
end

function db.load(key, field)
  return db.decode(call("HGET", key, field))
end

function db.save(key, field, value)
  db.write("HSET", key, field, cjson.encode(value))
end

-- Every field of a hash, decoded.
function db.load_all(key)
  local flat, all = call("HGETALL", key), {}
  for i = 1, #flat, 2 do all[flat[i]] = db.decode(flat[i + 1]) end
  return all
end

-- A slice of a hash's fields, or of those that begin with `prefix`, and the cursor for the next
-- slice if there is one. A field may come twice.
function db.scan(key, cursor, prefix)
  local pattern = (prefix or ""):gsub("%p", "\\%0") .. "*"
  local reply, fields = call("HSCAN", key, cursor or 0, "MATCH", pattern, "COUNT", db.SLICE), {}
  for i = 1, #reply[2], 2 do fields[#fields + 1] = reply[2][i] end
  return fields, reply[1] ~= "0" and reply[1] or nil
end

-- The lexical range of the sorted-set members that begin with `word` and a space.
function db.under(word)
  return "[" .. word .. " ", "(" .. word .. "!"
end

-- The next value of the project's counter, padded so that it sorts as text.
function db.next_position()
  return string.format("%014d", db.write("HINCRBY", K.meta, "position", 1))
end

-- Wake whoever waits on `topic`, on any daemon. "*" wakes every waiter in the project.
function db.ring(topic)
  if not rung[topic] then rung[topic], topics[#topics + 1] = true, topic end
end

-- Record that something happened. Events hold names and ids, never users' text.
function db.emit(kind, fields)
  fields.kind, fields.at = kind, db.now
  local id = string.format("%d-0", db.write("HINCRBY", K.meta, "events", 1))
  written[K.events] = true
  -- A refused entry, as after a partial loss of data, must not undo the change that it reports.
  redis.pcall("XADD", K.events, "MAXLEN", "~", EVENTS_KEPT, id, "event", cjson.encode(fields))
  db.ring("events")
end

-- Return `result` without remembering it, for a step that is safe to run again.
function db.repeatable(result)
  remember = false
  return result
end

-- Make `key` live for at least `lifetime` milliseconds. Keys named `kept_*` get no expiry.
local function keep_alive(key, lifetime)
  local left = call("PTTL", key)
  if left ~= -2 and left < lifetime and not key:find(":kept_[%w_]+$") then
    call("PEXPIRE", key, lifetime + DAY)
  end
end

-- Run a script's body, or return the remembered reply if this request has already run.
-- The reply `stranger` tells a daemon that it must join the project first.
function db.run(body)
  local earlier = call("GET", KEYS[1])
  if earlier then return earlier end
  if ARGV[8] == "1" and (db.load(K.daemons, db.daemon) or {}).boot ~= db.boot then
    return '{"stranger":true,"rung":[]}'
  end

  local reply, lifetime = cjson.encode({ result = body(), rung = topics }), tonumber(ARGV[7])
  for key, added_to in pairs(written) do
    if added_to then keep_alive(key, lifetime) end
  end
  if remember and next(written) then call("SET", KEYS[1], reply, "PX", REMEMBER) end
  -- The calling daemon rings its own waiters from the reply. A project with no record of
  -- other daemons may just have lost its data, so "*" is always published.
  if #topics > 0 and (rung["*"] or call("HLEN", K.daemons) > 1) then
    redis.pcall("PUBLISH", ARGV[5], cjson.encode({ db.boot, ARGV[6], topics }))
  end
  return reply
end

return db
