#!/bin/sh
# Appends a line to a file on shared storage, safely from any number of hosts.
# Usage: publish.sh FILE LINE
set -eu

# The script runs itself again under the lock, so no caller can forget to take it.
[ "${BATON_LOCK:-}" = publish ] || exec baton lock --wait 1m --label publish.sh publish -- "$0" "$@"

draft=$1.$BATON_TOKEN
trap 'rm -f "$draft"' EXIT
{
    [ ! -e "$1" ] || cat "$1"
    printf '%s\n' "$2"
} >"$draft"

# This narrows the gap in which a frozen host could write late. Only a store that checks the token
# closes it: see ../python/fenced_store.py.
baton check "$BATON_LOCK" "$BATON_TOKEN"
mv "$draft" "$1"
