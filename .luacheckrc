std = "lua51"
max_line_length = 100
-- The server provides the first two; rhizod/core/store/scripts.py provides K (keys) and A (arguments).
read_globals = { "redis", "cjson", "K", "A", "KEYS", "ARGV" }
