-- Grant a named lease, unless it is held or someone ahead in line is due to get it.
--
-- A        bid, waits (keep a place in line)
-- Returns  {granted}, {holder: the lease in the way}, or {waiter: the bid ahead, retry_in (ms)}
local db = require "store/db"
local daemons = require "store/daemons"
local leases = require "leases/leases"
local line = require "leases/line"
local paths = require "leases/paths"

-- Milliseconds in which a waiter that was rung must bid again. Long enough for a daemon's restart.
local GRACE = 3000

local bid = A.bid
local won = leases.won_by(bid)
if won then return { granted = won } end

local holder = leases.live(leases.resource(bid))
if holder and holder.passed and holder.holder == bid.holder then
  leases.remove(holder, "passed")
  return db.repeatable({ granted = leases.grant(bid) })
end
if bid.path and not holder then holder = paths.first_lock_over(bid.path) end

local waiters = line.load(bid)

local function is_due_first(waiter)
  if waiter.scope == bid.scope then return true end
  if not paths.overlap(waiter.path, bid.path) then return false end
  -- To queue behind someone who waits for our own lock would be a deadlock.
  return not paths.first_lock_over(waiter.path, function(lock) return lock.holder == bid.holder end)
end

-- Return the first waiter that this bid must give way to. Every such waiter is rung (`called_at`),
-- and loses its place unless it bids again within GRACE.
local function first_ahead()
  local place, ahead = 1, nil
  while waiters[place] and waiters[place].ticket ~= bid.ticket do
    local waiter = waiters[place]
    if waiter.called_at and waiter.called_at + GRACE <= db.now then
      table.remove(waiters, place)
    else
      if is_due_first(waiter) then
        ahead = ahead or waiter
        if not waiter.called_at then db.ring("ticket/" .. waiter.ticket) end
        waiter.called_at = waiter.called_at or db.now
      end
      place = place + 1
    end
  end
  return ahead
end

local had_waiters = #waiters > 0
local ahead = not holder and first_ahead() or nil
local place = line.place_of(bid, waiters)
local outcome = { holder = holder, waiter = ahead, retry_in = ahead and GRACE }
if not holder and not ahead then
  if place then table.remove(waiters, place) end
  outcome.granted = leases.grant(bid)
elseif A.waits then
  waiters[place or #waiters + 1] = daemons.stamp(bid)
end
if had_waiters or #waiters > 0 then line.save(bid, waiters) end
return db.repeatable(outcome)
