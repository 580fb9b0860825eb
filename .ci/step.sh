# shellcheck shell=bash

# step COMMAND...: announces it, with the time so far, and runs it.
step() {
  echo "== [${SECONDS}s] $*"
  "$@"
}
