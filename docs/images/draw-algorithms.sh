#!/bin/sh
# Draws the pictures of docs/algorithms.md into the given folder, or beside this script.
set -eu
here=$(dirname "$0")
out=${1:-$here}
baton=${BATON:-$here/../../build/baton}

draw() {
    name=$1 kinds=$2
    shift 2
    "$baton" sim run -q "$here/../../examples/scenarios/$name.txt" --kind "$kinds" "$@" \
        --svg "$out/$name.svg" >/dev/null
}

draw central request,reply --clock none
draw ricart-agrawala ra-request,ra-ok --clock none
draw token-ring wake,token --clock none
draw voting vote-request,vote,vote-release --clock none
draw bully election,ok,coordinator --clock none --until 130ms
draw ring-laps election,coordinator --clock none --until 130ms
"$baton" sim compare --nodes 2-9 --svg "$out/compare.svg" >/dev/null
