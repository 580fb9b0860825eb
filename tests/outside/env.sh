# shellcheck shell=bash disable=SC2034
# Sourced by the scripts beside it: where the outside software lives.
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
repo=$(cd "$here/../.." && pwd)
MCPOOL_OUTSIDE=$(realpath -m "${MCPOOL_OUTSIDE:-$repo/.outside}")
export MCPOOL_OUTSIDE
export PATH="$MCPOOL_OUTSIDE/npm/node_modules/.bin:$MCPOOL_OUTSIDE/python/bin:$MCPOOL_OUTSIDE/conda/bin:$PATH"
