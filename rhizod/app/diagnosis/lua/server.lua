-- Read the server's INFO and permissions. As a script, this reaches the Cluster node that has the
-- project.
--
-- A        channel (the doorbell)
-- Returns  {info: INFO's text, empty if that is blocked; has_config, may_publish}
local db = require "store/db"

local function refusal(...)
  local reply = redis.pcall(...)
  return type(reply) == "table" and reply.err or nil
end

local info = redis.pcall("INFO")
return db.repeatable({
  info = type(info) == "string" and info or "",
  -- No script may run CONFIG, but the refusal tells whether there is such a command.
  has_config = not refusal("CONFIG", "GET", "appendfsync"):lower():find("unknown"),
  may_publish = not refusal("PUBLISH", A.channel, ""),
})
