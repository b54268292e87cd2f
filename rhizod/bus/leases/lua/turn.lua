-- Take or keep this request's place in line for a collection or, without `ttl`, give it up.
--
-- A        collection, ttl? (ms)
-- Returns  the milliseconds after which to ask again, or nothing once it is this request's turn
local db = require "store/db"
local turns = require "leases/turns"

local line = turns.load(A.collection)
if not A.ttl then return db.repeatable(turns.leave(A.collection, line)) end

local place = turns.place_in(line) or #line + 1
line[place] = { request = db.request, lapses_at = db.now + A.ttl }
turns.save(A.collection, line)
return db.repeatable(place > 1 and math.min(line[1].lapses_at - db.now, A.ttl / 2) or nil)
