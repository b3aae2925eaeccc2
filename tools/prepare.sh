# shellcheck shell=sh
# Sourced by ./check, ./demo and ./release.

# Test hosts need namespaces and device nodes, and apt needs root too.
become_root() {
  [ "$(id -u)" = 0 ] && return
  echo "$0 needs root for its test hosts; running it again through sudo" >&2
  exec sudo --preserve-env "$0" "$@"
}

# Runs a command, and then says how long it took. `set -e` still applies to it.
stage() {
  title=$1
  shift
  began=$(date +%s)
  "$@"
  took "$title" "$began"
}

took() {
  seconds=$(($(date +%s) - $2))
  printf '== %s took %d min %02d s\n' "$1" $((seconds / 60)) $((seconds % 60))
}

# Installs what is missing from the named lists of tools/packages.
install_packages() {
  missing=$(for list; do grep -v '^#' "tools/packages/$list.txt"; done | while read -r package; do
    [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || echo "$package"
  done)
  # The lab reads its mirror from apt's lists, which a fresh image lacks.
  if [ -n "$missing" ] || [ -z "$(apt-get indextargets 'Label: Debian')" ]; then apt-get update -qq; fi
  [ -z "$missing" ] || echo "$missing" | DEBIAN_FRONTEND=noninteractive xargs apt-get install -y -qq --no-install-recommends
}

# Builds a preset: all of it, or the targets that follow.
build() {
  preset=$1
  shift
  cmake --preset "$preset" --log-level=WARNING >/dev/null
  cmake --build --preset "$preset" --parallel "$(nproc)" --target "${@:-all}"
}

# Debian's Python, which sees Debian's packages whatever is first on PATH.
python() {
  PYTHONDONTWRITEBYTECODE=1 PYTHONPATH="$PWD/tests" /usr/bin/python3 "$@"
}
