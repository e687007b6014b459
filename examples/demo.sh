#!/usr/bin/env bash
# Three workers take turns adding to a counter in a file, under one lock on a three-node cluster.
# In the middle of one turn the coordinator is killed. Exits 0 only if no two turns overlapped and
# none was disturbed, and if the nodes, whose clocks are set far apart, agree on the time throughout.
set -euo pipefail

BATON=${BATON:-$(dirname "$(realpath "$0")")/../build/baton}
WORKERS=(red green blue)
SKEW=250ms
AGREEMENT_MS=50
TURNS=4
LONG_TURN=5 # This one lasts longer than the TTL, so it needs the new coordinator to renew it.

# One turn. Without a lock, two at once would read the same count, and one addition would be lost.
turn() {
    local count
    count=$(($(<counter) + 1))
    echo "start $BATON_TOKEN" >>journal
    printf '  %-5s has the lock for turn %2d, with token %s\n' "$1" $count "$BATON_TOKEN"
    if ((count == LONG_TURN)); then
        echo "$1" >long-turn
        sleep 3
    else
        sleep 0.15
    fi
    "$BATON" check "$BATON_LOCK" "$BATON_TOKEN" || exit
    echo $count >counter
    echo "end $BATON_TOKEN" >>journal
}

worker() {
    for _ in $(seq $TURNS); do
        "$BATON" lock --ttl 2s -w 60 counter -- bash -c 'turn "$0"' "$1" ||
            echo "$1: exit status $?" >>failures
    done
}

wait_for_file() {
    for _ in $(seq 1500); do
        [[ -s $1 ]] && return
        sleep 0.02
    done
    echo "Gave up waiting for $1. The nodes said:" >&2
    cat nodes.log >&2
    exit 1
}

coordinator() {
    "$BATON" status | awk '$1 == "coordinator" { print $2 }'
}

failed=0
verdict() {
    local claim=$1
    shift
    if "$@"; then echo "  ok      $claim"; else echo "  FAILED  $claim" && failed=1; fi
}

turns_alternate() {
    awk 'NR % 2 ? $1 != "start" : $0 != "end " token { bad = 1 } { token = $2 }
         END { exit bad || NR % 2 }' journal
}

tokens_rise() {
    awk '$1 == "start" { print $2 }' journal | sort --check=quiet --numeric-sort --unique
}

# Prints each node's time minus this machine's, in nanoseconds, skipping a node that is down.
offsets() {
    local server
    for server in ${BATON_SERVERS//,/ }; do
        "$BATON" time --json --servers "$server" 2>/dev/null |
            sed 's/.*"offset_ns": *\(-\?[0-9]*\).*/\1/' || true
    done
}

# The skews average to zero, so the nodes' time should be near this machine's.
times_agree() {
    awk -v limit=$((AGREEMENT_MS * 1000000)) '$1 > limit || -$1 > limit { bad = 1 }
                                               END { exit bad || NR < 5 }' offsets
}

BATON=$(realpath "$BATON")
export BATON LONG_TURN
export -f turn
directory=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$directory"' EXIT
cd "$directory"

echo "Starting three nodes, whose clocks are off by -$SKEW, 0 and $SKEW."
"$BATON" dev --nodes 3 --port 0 --skew $SKEW >servers 2>nodes.log &
wait_for_file servers
source ./servers
for server in ${BATON_SERVERS//,/ }; do
    "$BATON" time wait --max-error ${AGREEMENT_MS}ms --timeout 30s --servers "$server" >/dev/null
done
offsets >offsets
"$BATON" status | sed 's/^./  &/'

total=$((${#WORKERS[@]} * TURNS))
echo -e "\n${#WORKERS[@]} workers want $TURNS turns each, with 'baton lock --ttl 2s counter'."
echo 0 >counter
workers=()
for name in "${WORKERS[@]}"; do
    worker "$name" &
    workers+=($!)
done

wait_for_file long-turn
victim=$(coordinator)
echo "Killing the coordinator, node $victim, in the middle of this turn, which takes 3s."
kill -KILL "$(sed -n "s/.*node $victim is process \([0-9]*\).*/\1/p" nodes.log | tail -n 1)"
"$BATON" lock -w 30 another-lock true
successor=$(coordinator)
echo "Node $successor has taken over."
offsets >>offsets
wait "${workers[@]}"

echo -e "\nChecking."
verdict "the coordinator changed" test "$successor" != "$victim"
verdict "every turn ended before the next began" turns_alternate
verdict "every token was greater than the one before" tokens_rise
verdict "every command kept its lock to the end, and exited 0" test ! -e failures
verdict "the counter is $(<counter), after $total turns" test "$(<counter)" = $total
verdict "each node's time was within ${AGREEMENT_MS}ms of the average clock, under both coordinators" \
    times_agree
exit $failed
