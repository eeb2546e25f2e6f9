#!/bin/sh
# Runs each command natively and then accelerated, and frames what it printed for transcript.py.
#
# usage: guest.sh NAME COMMAND [NAME COMMAND]...
set -u

# Long enough for a busy host. A run that hangs fails without taking the later ones with it.
limit=1800

# usage: run MODE NAME PROGRAM [ARGUMENT]...
run() {
	echo "@@@ begin $2 $1"
	shift 2
	echo '{}' >/run/report.json
	mkdir /tmp/case
	start=$(date +%s)
	(cd /tmp/case && timeout -k 10 "$limit" "$@") >/run/output 2>&1
	status=$?
	cat /run/output
	printf '\n@@@ end %s %s %s\n' "$status" $(($(date +%s) - start)) \
		"$(tr -d '\n' </run/report.json)"
	rm -rf /tmp/case /run/output
}

while [ $# -gt 0 ]; do
	run native "$1" sh -c "$2"
	run accelerated "$1" underpass run --eager --require --report /run/report.json -- sh -c "$2"
	shift 2
done
