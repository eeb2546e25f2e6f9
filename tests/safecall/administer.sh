#!/bin/sh
# Runs a command, and meanwhile `underpass` with each line of words that it writes to descriptor 3.
# It can read the status and the message from descriptor 4.
#
# usage: administer.sh FOLDER COMMAND...
set -eu

mkfifo commands answers
trap 'rm commands answers' EXIT
(
	cd "$1"
	while read -r words; do
		status=0
		# shellcheck disable=SC2086 # The line is a list of words.
		said=$(underpass $words 2>&1) || status=$?
		echo "$status $said"
	done
) <commands >answers &
shift
"$@" 3>commands 4<answers
wait
