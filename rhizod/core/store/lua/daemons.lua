-- Which daemons are running, and so which holds made by their clients are still valid.
-- `daemons` maps a daemon's id to {boot, lapses_at}.
local db = require "store/db"
local daemons = {}

-- Record the calling daemon's heartbeat, which is valid for `ttl` milliseconds.
function daemons.beat(ttl)
  db.save(K.daemons, db.daemon, { boot = db.boot, lapses_at = db.now + ttl })
end

-- Mark `hold` as made by a client of the calling daemon.
function daemons.stamp(hold)
  hold.daemon, hold.boot = db.daemon, db.boot
  return hold
end

-- Whether the daemon that stamped `hold` is still running, and has not restarted since.
-- If that is another daemon, also returns the milliseconds until its heartbeat lapses.
function daemons.stands(hold)
  if not hold then return false end
  if hold.daemon == db.daemon then return hold.boot == db.boot end
  local maker = db.load(K.daemons, tostring(hold.daemon)) or {}
  local left = (tonumber(maker.lapses_at) or 0) - db.now
  return maker.boot == hold.boot and left > 0, left
end

return daemons
