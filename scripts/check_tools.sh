#!/bin/sh
# Reports, in one line, the build tools that `make setup` requires and this machine lacks.
fail() { echo "yonod_ros: $1" >&2; exit 1; }

[ "$(uname -sm)" = "Linux x86_64" ] || fail "the ROS wheels exist only for x86_64 Linux; see docs/robot.md for other machines"

missing_tools=
for tool in gcc g++ cmake; do
    command -v "$tool" >/dev/null || missing_tools="$missing_tools $tool"
done
[ -z "$missing_tools" ] || fail "missing$missing_tools (on Debian or Ubuntu: sudo apt install$missing_tools)"
