-- Fair turns at a collection, for changes that others have forced to start again. While any waits,
-- only the first may commit.
--
-- sheet_turns  collection -> a list of {request, lapses_at}, oldest first
local db = require "store/db"
local turns = {}

function turns.load(collection)
  local line = {}
  for _, turn in ipairs(db.load(K.sheet_turns, collection) or {}) do
    if type(turn) == "table" and (tonumber(turn.lapses_at) or 0) > db.now then
      line[#line + 1] = turn
    end
  end
  return line
end

function turns.place_in(line)
  for place, turn in ipairs(line) do
    if turn.request == db.request then return place end
  end
end

function turns.save(collection, line)
  if #line > 0 then return db.save(K.sheet_turns, collection, line) end
  db.write("HDEL", K.sheet_turns, collection)
end

function turns.leave(collection, line)
  local place = turns.place_in(line)
  if place then
    table.remove(line, place)
    db.ring("turn/" .. collection)
  end
  turns.save(collection, line)
end

return turns
