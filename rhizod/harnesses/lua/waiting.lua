-- List the mail that a session could take now: none while a reader holds an offer, and no reply
-- that a request is waiting for.
--
-- A        agent
-- Returns  a list of {position, id}, oldest first
local db = require "store/db"
local mailbox = require "mail/mailbox"
local readers = require "mail/readers"

local waiting = {}
if readers.offer(A.agent) then return waiting end
for _, slip in ipairs(db.read("ZRANGEBYLEX", K.inbox, db.under(A.agent))) do
  local position, id, answers = mailbox.read_slip(slip)
  local request = id and answers ~= "" and readers.box(A.agent, answers)
  if id and not (request and (readers.listener(request) or readers.offer(request))) then
    waiting[#waiting + 1] = { position, id }
  end
end
return waiting
