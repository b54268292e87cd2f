-- Admit the calling daemon to a project, if it has the project's secret.
--
-- A        fingerprint, ttl (ms)
-- Returns  {fingerprint} that the project uses, which is the caller's if it was admitted
local db = require "store/db"
local daemons = require "store/daemons"

local FORGET_AFTER = 86400000

local fingerprint = db.read("HGET", K.meta, "fingerprint") or A.fingerprint
if fingerprint == A.fingerprint then
  db.write("HSET", K.meta, "fingerprint", fingerprint)
  for id, daemon in pairs(db.load_all(K.daemons)) do
    if (tonumber(daemon.lapses_at) or 0) + FORGET_AFTER < db.now then
      db.write("HDEL", K.daemons, id)
    end
  end
  daemons.beat(A.ttl)
  db.ring("*")
end
return db.repeatable({ fingerprint = fingerprint })
