#!/usr/bin/env bash
set -e
# shellcheck source=/dev/null
source /ws/install/setup.bash
exec "$@"
