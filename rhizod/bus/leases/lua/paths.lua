-- Decide which file locks overlap.
--
-- A form is one spelling of a path, {parts, stem, literal}:
--   parts    its segments, which may hold `*` and `?`, or be `**`
--   stem     the segments before the first wildcard, as in "./src/"
--   literal  whether it has no wildcard
--
-- A path is the form of its name in the project, plus `places`: the forms of its locations on this
-- host. A path in a query may lack the name, and may mark a form as `unplaced`. Such a form matches
-- only locks that have no places on this host.
local db = require "store/db"
local leases = require "leases/leases"
local paths = { steps = 0 } -- a measure of the work done so far

-- Whether any sequence matches both patterns. `star` stands for any run of items, and `agree`
-- compares two other items.
local function intersect(a, b, star, agree)
  local tried = {}
  local function from(i, j)
    local place = i * (#b + 2) + j
    if tried[place] then return false end
    tried[place], paths.steps = true, paths.steps + 1
    if a[i] == star or b[j] == star then
      return (a[i] ~= nil and from(i + 1, j)) or (b[j] ~= nil and from(i, j + 1))
    end
    if a[i] == nil or b[j] == nil then return a[i] == b[j] end
    return agree(a[i], b[j]) and from(i + 1, j + 1)
  end
  return from(1, 1)
end

local function characters(text)
  local list = {}
  for character in text:gmatch("[^\128-\191][\128-\191]*") do list[#list + 1] = character end
  return list
end

-- Whether a name contains a pattern's literal pieces, in order. This cheaply rules out most names.
local function has_pieces_of(pattern, name)
  local reached = 0
  for piece in pattern:gmatch("[^*?]+") do
    reached = select(2, name:find(piece, reached + 1, true))
    if not reached then return false end
  end
  return true
end

local function segments_agree(a, b)
  local a_is_name, b_is_name = not a:find("[*?]"), not b:find("[*?]")
  if a == b or (a_is_name and b_is_name) then return a == b end
  if a_is_name and not has_pieces_of(b, a) then return false end
  if b_is_name and not has_pieces_of(a, b) then return false end
  return intersect(characters(a), characters(b), "*", function(x, y)
    return x == y or x == "?" or y == "?"
  end)
end

-- Whether `inner` lies under `outer`, which then counts as a folder even if it does not exist yet.
local function encloses(outer, inner)
  return outer.literal and inner.stem:sub(1, #outer.stem) == outer.stem
end

local function forms_of(path)
  local forms = { path.parts and path or nil }
  for _, place in ipairs(path.places or {}) do forms[#forms + 1] = place end
  return forms
end

-- Whether a form overlaps any form of `path` that has the same base (the first part).
local function form_overlaps(form, path)
  for _, other in ipairs(forms_of(path)) do
    local is_alike = form.parts[1] == other.parts[1]
    if is_alike and (encloses(form, other) or encloses(other, form)) then return true end
    if is_alike and intersect(form.parts, other.parts, "**", segments_agree) then return true end
  end
  return false
end

function paths.overlap(a, b)
  for _, form in ipairs(forms_of(a)) do
    if form_overlaps(form, b) then return true end
  end
  return false
end

local loaded, ranges_read = {}, {}

local function lock_at(entry)
  local resource = entry:match("%S*$")
  if loaded[resource] == nil then loaded[resource] = leases.live(resource) or false end
  paths.steps = paths.steps + 1
  return loaded[resource]
end

local function entries_between(first, last)
  ranges_read[first] = ranges_read[first] or db.read("ZRANGEBYLEX", K.lease_paths, first, last)
  return ranges_read[first]
end

-- Return the first lock that overlaps one form. Only locks whose stem lies above or below the
-- form's stem are read, so unrelated locks cost nothing.
local function first_lock_over(form, filter)
  local ranges = { { "[" .. form.stem, "(" .. form.stem:sub(1, -2) .. "0" } }
  for slash in form.stem:sub(1, -2):gmatch("()/") do
    ranges[#ranges + 1] = { db.under(form.stem:sub(1, slash)) }
  end
  for _, range in ipairs(ranges) do
    for _, entry in ipairs(entries_between(range[1], range[2])) do
      local lock = lock_at(entry)
      if lock and lock.path and (not filter or filter(lock)) and form_overlaps(form, lock.path) then
        local is_placed = lock.path.places and lock.daemon == db.daemon
        if not (form.unplaced and is_placed) then return lock end
      end
    end
  end
end

-- Return the first live lock that overlaps `path` and passes the optional `filter`.
function paths.first_lock_over(path, filter)
  for _, form in ipairs(forms_of(path)) do
    local lock = first_lock_over(form, filter)
    if lock then return lock end
  end
end

return paths
