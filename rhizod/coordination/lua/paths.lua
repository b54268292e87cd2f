-- Which file locks overlap. A path is {parts, stem, literal}: its segments, which may hold `*` and
-- `?` or be `**`, and the folders before the first wildcard, as in "./src/".
local db = require "store/db"
local leases = require "coordination/leases"
local paths = {}

-- Whether some one sequence matches both patterns, in which `star` stands for any run of items.
local function meet(a, b, star, agree)
  local tried = {}
  local function from(i, j)
    local place = i * (#b + 2) + j
    if tried[place] then return false end
    tried[place] = true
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

local function segments_agree(a, b)
  if a == b or not (a .. b):find("[*?]") then return a == b end
  return meet(characters(a), characters(b), "*", function(x, y)
    return x == y or x == "?" or y == "?"
  end)
end

-- A path that another lies under is a folder, even if it does not exist yet.
local function encloses(outer, inner)
  return outer.literal and inner.stem:sub(1, #outer.stem) == outer.stem
end

function paths.overlap(a, b)
  return encloses(a, b) or encloses(b, a) or meet(a.parts, b.parts, "**", segments_agree)
end

-- The first live lock that overlaps `path` and that `counts`. Only locks whose stem lies above or
-- below the path's own are looked at, so unrelated ones cost nothing.
function paths.first_lock_over(path, counts)
  local ranges = { { "[" .. path.stem, "(" .. path.stem:sub(1, -2) .. "0" } }
  for slash in path.stem:sub(1, -2):gmatch("()/") do
    ranges[#ranges + 1] = { db.under(path.stem:sub(1, slash)) }
  end
  for _, range in ipairs(ranges) do
    for _, entry in ipairs(db.read("ZRANGEBYLEX", K.lease_paths, range[1], range[2])) do
      local lock = leases.live(entry:match("%S*$"))
      if lock and lock.path and (not counts or counts(lock)) and paths.overlap(lock.path, path) then
        return lock
      end
    end
  end
end

return paths
