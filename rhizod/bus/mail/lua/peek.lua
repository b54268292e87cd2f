-- Read an agent's mail without consuming it.
--
-- A        agent, indexes, count, bytes, after? (a position), newest (go backwards)
-- Returns  a list of {id, position, state, attempt, record}
local db = require "store/db"
local mailbox = require "mail/mailbox"

mailbox.expire_due()
local first, last = db.under(A.agent)
if A.after and A.newest then
  last = "(" .. A.agent .. " " .. A.after
elseif A.after then
  first = "(" .. A.agent .. " " .. A.after .. "!"
end

local found = {}
for _, name in ipairs(A.indexes) do
  local index = mailbox.indexes[name]
  local members = A.newest and db.read("ZREVRANGEBYLEX", index, last, first, "LIMIT", 0, A.count)
    or db.read("ZRANGEBYLEX", index, first, last, "LIMIT", 0, A.count)
  for _, member in ipairs(members) do
    local position, id = mailbox.parse_member(member)
    local message = id and mailbox.load(A.agent, id)
    local state = message and message.position == position and message.state
    if state and mailbox.index_of[state] == index then
      found[#found + 1] = { id = id, position = position, state = state, attempt = message.attempt }
    end
  end
end
table.sort(found, function(a, b)
  if A.newest then return a.position > b.position end
  return a.position < b.position
end)

local rows, size = {}, 0
for _, row in ipairs(found) do
  if #rows >= A.count or size >= A.bytes then break end
  row.record = mailbox.record(A.agent, row.id) or ""
  rows[#rows + 1], size = row, size + #row.record
end
return db.repeatable(rows)
