#!/bin/sh
# Starts three examples/kv processes, writes, kills the leader, and reads the data from the others.
# Usage: demo.sh BUILD_DIR. DEMO_PORT is the first port to try.
set -eu

kv=${1:?usage: demo.sh BUILD_DIR}/examples/kv
port=${DEMO_PORT:-$((21000 + $$ % 3000 * 3))}
# In the build folder, since /tmp may be memory rather than a disk.
folder=$(mktemp -d "$1/demo.XXXXXX")

stop() {
    pid=$(cat "$folder/$1.pid")
    rm "$folder/$1.pid"
    kill -9 "$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
}

stop_all() {
    for id in 1 2 3; do
        if [ -f "$folder/$id.pid" ]; then stop $id; fi
    done
}

trap 'stop_all; rm -rf "$folder"' EXIT
trap 'exit 1' HUP INT PIPE TERM

fail() {
    echo "The demo failed: $1. The members said:" >&2
    (cd "$folder" && grep '' ./*.out) >&2
    exit 1
}

# await WHAT COMMAND...: repeats the command until it succeeds, for up to 20 seconds.
await() {
    what=$1
    shift
    tries=400
    until "$@"; do
        tries=$((tries - 1))
        [ $tries -gt 0 ] || fail "no $what"
        sleep 0.05
    done
}

start() {
    : >"$folder/$1.out"
    "$kv" "$1" "1=127.0.0.1:$port,2=127.0.0.1:$((port + 1)),3=127.0.0.1:$((port + 2))" \
        "$folder/data$1" <"$folder/$1.in" >>"$folder/$1.out" 2>&1 3>&- 4>&- 5>&- &
    echo $! >"$folder/$1.pid"
    await "word from member $1" test -s "$folder/$1.out"
    ! grep -q ZAB_EINUSE "$folder/$1.out"
}

role() {
    grep -E '^(looking|following|leading|halted)' "$folder/$1.out" | tail -n 1
}

# Succeeds when one of the given members leads and the others follow; sets leader and followers.
settled() {
    leader='' followers=''
    for id; do
        case $(role "$id") in
        leading*) [ -z "$leader" ] || return 1; leader=$id ;;
        following*) followers="$followers $id" ;;
        *) return 1 ;;
        esac
    done
    [ -n "$leader" ]
}

elect() {
    await leader settled "$@"
    for id; do echo "  member $id is $(role "$id")"; done
}

# ask MEMBER COMMAND ANSWER
ask() {
    echo "$2" >"$folder/$1.in"
    await "\"$3\" from member $1" grep -qxF "$3" "$folder/$1.out"
    printf '  member %s: %-32s -> %s\n' "$1" "$2" "$3"
}

# Held open here, so that a member's input ends only when this script does.
mkfifo "$folder/1.in" "$folder/2.in" "$folder/3.in"
exec 3<>"$folder/1.in" 4<>"$folder/2.in" 5<>"$folder/3.in"

attempts=20
until start 1 && start 2 && start 3; do
    attempts=$((attempts - 1))
    [ $attempts -gt 0 ] || fail "no three free ports"
    stop_all
    rm -rf "$folder"/data?
    port=$((port + 3))
done
echo "Three processes on 127.0.0.1, ports $port to $((port + 2)), with their data in $folder:"
elect 1 2 3

echo "Write through the leader:"
ask "$leader" "set /greeting hello" "stored /greeting"

echo "kill -9 the leader, member $leader:"
victim=$leader
stop "$victim"
# shellcheck disable=SC2086 # one argument for each member
set -- $followers
elect "$@"

echo "The write survives, and the two that are left take more:"
ask "$1" "get /greeting" "/greeting = hello"
ask "$2" "get /greeting" "/greeting = hello"
ask "$1" "set /news member $victim is down" "stored /news"

echo "Member $victim starts again and catches up:"
start "$victim" || fail "another process took the port of member $victim"
elect 1 2 3
ask "$victim" "get /news" "/news = member $victim is down"

echo "Done: no acknowledged write was lost."
