-- Find agents whose heartbeat has lapsed.
--
-- Returns  {names, next_in?}: the milliseconds until the next heartbeat lapses
local db = require "store/db"

local first = db.read("ZRANGE", K.alive, 0, 0, "WITHSCORES")[2]
return {
  names = db.read("ZRANGEBYSCORE", K.alive, "-inf", db.now, "LIMIT", 0, 100),
  next_in = first and math.max(first - db.now, 0),
}
