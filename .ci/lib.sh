# Shared by .ci/run and the suites.

# is_full succeeds under `.ci/run --full`.
is_full() { [ -n "${CI_FULL:-}" ]; }

# need PROGRAM:PACKAGE... installs the Debian packages whose program is missing.
need() {
  local pair missing=() sudo=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || missing+=("${pair##*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  # In turns, since suites may run side by side.
  flock .ci/lib.sh "${sudo[@]}" apt-get update -qq
  flock .ci/lib.sh "${sudo[@]}" apt-get install -y -qq "${missing[@]}"
}

# demo_works PROGRAMS runs the demo from that folder, in a throwaway home with no other variables.
demo_works() (
  server=$(python -c 'from tests.support.servers import server_folder; print(server_folder())' | tail -1)
  home=$(mktemp -d)
  trap 'rm -rf "$home"' EXIT
  cd "$home"
  env -i HOME="$home" PATH="$1:$server:/usr/bin:/bin" timeout 300 rhizoctl demo |
    grep "That home is gone again"
)
