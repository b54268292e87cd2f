-- Tell a session how its inbox has changed. A slip is a message's entry in the inbox. Its status
-- is "free" to take, "held" for a request that awaits the message, or "gone".
--
-- A        agent, check (slips), after? (the newest slip that the session knows)
-- Returns  {on_offer} while a reader holds an offer, or else {depth, checked: each slip's status,
--          fresh: a slice of the newer slips, each {slip, status, position, id}}
local db = require "store/db"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

if readers.offer(A.agent) then return { on_offer = true } end

local function describe(slip)
  local position, id, answers = mailbox.parse_member(slip)
  local request = id and answers ~= "" and readers.box(A.agent, answers)
  local is_held = not id or request and (readers.listener(request) or readers.offer(request))
  return { slip, is_held and "held" or "free", position or "", id or "" }
end

local found = { depth = mailbox.depth(A.agent), checked = {}, fresh = {} }
for i, slip in ipairs(A.check) do
  found.checked[i] = db.read("ZSCORE", K.inbox, slip) and describe(slip)[2] or "gone"
end
local first, last = db.under(A.agent)
first = A.after and "(" .. A.after or first
for i, slip in ipairs(db.read("ZRANGEBYLEX", K.inbox, first, last, "LIMIT", 0, db.SLICE)) do
  found.fresh[i] = describe(slip)
end
return found
