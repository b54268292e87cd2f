-- End an agent's departure, once everything that the agent held has been released.
--
-- A  name
local db = require "store/db"
local roster = require "agents/roster"

if not roster.lapses_at(A.name) or roster.is_alive(A.name) then return nil end
local agent = db.load(K.agents, A.name)
db.write("ZREM", K.alive, A.name)
db.emit("agent." .. roster.reason(agent), { agent = A.name })
if agent then
  agent.departing, agent.session = nil, nil
  db.save(K.agents, A.name, agent)
  roster.index(A.name, agent, db.now)
end
db.ring("roster")
return db.repeatable(nil)
