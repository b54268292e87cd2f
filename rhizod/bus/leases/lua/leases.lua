-- The lease mechanism that underlies locks, claims, tasks, steps, the floor and leaders.
--
-- leases         resource -> the winning bid and {resource, item?, token, acquired_at, expires_at}
-- lease_due      resource, scored by when it lapses
-- lease_holders  "HOLDER TICKET RESOURCE", sorted as text
-- lease_paths    "STEM RESOURCE" for a file lock's name and each of its places, sorted as text
--
-- A bid is {kind, scope, holder, terms (sealed), ttl (ms), ticket (the request that made it),
-- bid_at, least_token, command, path?}. A resource is "KIND:SCOPE", or "KIND:SCOPE/ITEM".
local db = require "store/db"
local leases = {}

function leases.resource(bid, item)
  return bid.kind .. ":" .. bid.scope .. (item and "/" .. item or "")
end

-- Return the name of the line that a bid waits in. File locks can overlap, so they share one line.
function leases.line_of(bid)
  return bid.path and bid.kind or leases.resource(bid)
end

-- Return a lease, even a lapsed one. `left` is its remaining milliseconds.
function leases.load(resource)
  local lease = db.load(K.leases, resource)
  if not lease or lease.resource ~= resource or type(lease.expires_at) ~= "number" then return end
  lease.left = lease.expires_at - db.now
  -- A guest is not told of renewals, so its copy lasts until the home reports the lease's end.
  if lease.is_copy and lease.left <= 0 then lease.left = lease.ttl end
  return lease
end

function leases.live(resource)
  local lease = leases.load(resource)
  return lease and lease.left > 0 and lease or nil
end

-- Return the live leases indexed under "HOLDER", or under "HOLDER TICKET".
function leases.under(words)
  local found = {}
  for _, entry in ipairs(db.read("ZRANGEBYLEX", K.lease_holders, db.under(words))) do
    found[#found + 1] = leases.live(entry:match("%S*$"))
  end
  return found
end

-- Return the lease that this request has already won, if any. A repeat of the request updates
-- `bid_at`, so that a late withdrawal of the earlier try cannot end the lease.
function leases.won_by(bid)
  local lease = leases.under(bid.holder .. " " .. bid.ticket)[1]
  if lease and lease.bid_at < bid.bid_at then
    lease.bid_at = bid.bid_at
    db.save(K.leases, lease.resource, lease)
  end
  return lease
end

function leases.holder_entry(lease)
  return table.concat({ lease.holder, lease.ticket, lease.resource }, " ")
end

local function path_entries(lease)
  if not lease.path then return {} end
  local entries = { lease.path.stem .. " " .. lease.resource }
  for i, place in ipairs(lease.path.places or {}) do
    entries[i + 1] = place.stem .. " " .. lease.resource
  end
  return entries
end

-- Return a new fencing token. It is at least the server's time in microseconds, so tokens still
-- rise after a loss of data. Tokens are stored as text, because cjson would round them.
local function next_token(least)
  local last = tonumber(db.read("HGET", K.meta, "token")) or 0
  local token = string.format("%.0f", math.max(last + 1, db.microseconds, tonumber(least) + 1))
  db.write("HSET", K.meta, "token", token)
  return token
end

-- Make a lease last `ttl` ms from now, and ring the reaper if it would otherwise run too late.
function leases.extend(lease, ttl)
  lease.ttl, lease.left, lease.expires_at = ttl, ttl, db.now + ttl
  db.save(K.leases, lease.resource, lease)
  db.write("ZADD", K.lease_due, lease.expires_at, lease.resource)
  local reap_at = tonumber(db.read("HGET", K.meta, "reap_at")) or 0
  if lease.expires_at < reap_at or reap_at <= db.now then
    db.write("HSET", K.meta, "reap_at", lease.expires_at)
    db.ring("reaper")
  end
  return lease
end

function leases.index(lease)
  db.write("ZADD", K.lease_holders, 0, leases.holder_entry(lease))
  for _, entry in ipairs(path_entries(lease)) do db.write("ZADD", K.lease_paths, 0, entry) end
end

-- Delete a lease and its index entries, without telling anyone.
function leases.erase(lease)
  db.write("HDEL", K.leases, lease.resource)
  db.write("ZREM", K.lease_due, lease.resource)
  db.write("ZREM", K.lease_holders, leases.holder_entry(lease))
  for _, entry in ipairs(path_entries(lease)) do db.write("ZREM", K.lease_paths, entry) end
end

-- End a lease, emit its event and ring whoever waits.
-- `why` is released, returned, passed, freed, died or lapsed.
function leases.remove(lease, why)
  local resource = lease.resource
  leases.erase(lease)
  db.emit("lease." .. why, { agent = lease.holder, resource = resource })
  db.ring("lease/" .. resource)
  if not lease.item then db.ring("line/" .. leases.line_of(lease)) end
  if lease.kind == "task" then db.ring("sheet/tasks") end
  if why == "lapsed" or why == "freed" or lease.daemon ~= db.daemon then db.ring("lost") end
end

function leases.grant(bid, item)
  local lease = { resource = leases.resource(bid, item), item = item, daemon = db.daemon }
  local lapsed = leases.load(lease.resource)
  if lapsed then leases.remove(lapsed, "lapsed") end
  for field, value in pairs(bid) do lease[field] = value end
  lease.token, lease.least_token, lease.acquired_at = next_token(bid.least_token), nil, db.now
  leases.index(lease)
  db.emit("lease.granted", { agent = lease.holder, resource = lease.resource })
  return leases.extend(lease, bid.ttl)
end

-- Whether `proof`, {holder, token?, from? ("@HOST" of a guest)}, is that of the lease's holder. A
-- command shares its name with whoever started it, so a command's lease needs the token.
function leases.proves(proof, lease)
  if not lease then return false end
  if proof.from and lease.holder:sub(-#proof.from) ~= proof.from then return false end
  if proof.token then return proof.token == lease.token end
  return proof.holder == lease.holder and not lease.command
end

return leases
