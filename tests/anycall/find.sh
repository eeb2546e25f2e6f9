# shellcheck shell=sh
# Puts the same queries to GNU find and to anycall-find, as a user who cannot read all of the tree.

mkdir -p t/empty t/closed/inner t/skip/below t/mounted "t/a b/[c]"
mount -t tmpfs none t/mounted
trap 'umount t/mounted; /usr/bin/find deep -delete' EXIT
touch t/mounted/beyond t/skip/below/hidden.c t/closed/secret t/.dot t/Main.C "t/a b/[c]/*" "$(printf 't/new\nline\377')"
for bytes in 1 512 513 1024 1025 2000000; do
	head -c $bytes /dev/zero >t/$bytes.c
done
for mode in 0 111 644 664 755 4755 2750 1777; do
	touch t/mode$mode
	chmod $mode t/mode$mode
done
ln -s nowhere t/dangling
ln -s skip t/link
mkfifo t/fifo
mknod t/null c 1 3
chown nobody t/1.c t/empty
chmod 700 t/closed
mkdir t/many
(cd t/many && seq 90 | xargs touch)
# Deeper than the program's levels, and longer than a path may be.
(
	mkdir deep
	cd deep || exit
	for _ in $(seq 20); do
		mkdir "$(printf %0240d 0)"
		cd -P "$(printf %0240d 0)" 2>/dev/null || exit
		echo text >file
	done
)
underpass anycall load --builtin anycall-find --user nobody
for age in 30 90 150 86000 87000 180000 -500; do
	touch -d @$(($(date +%s) - age)) t/age$age
done
# -mtime -0 holds for what has changed within the last second, which no query may see.
sleep 1

# Those about ages come first, while each file is far from the next whole minute.
queries() {
	cat <<'END'
t -mmin 2 -name 'age*'
t -mmin +1.9 -mmin -1440
t -mtime 0 -name 'age*' -o -mtime +1
t -mtime 1 -o -mtime -0
t
t/ t//skip// missing t/link t/link/ t/1.c ''
t -name '*.c'
t -iname '*.c' -print0
t/skip/ -name skip -o -name '[[]c]' -o -name '\*'
t -name '.*' -o -path '*/a b/*'
t -type d
t -type l,p,c
t -size 1 -type f -o -size +1M
t -type f '(' -size -2k -size +512c -o -size 2k -o -size 256w ')'
t -newer t/age90 -name 'age*'
t -user nobody -o ! -user 0
t -perm 644 -name 'mode*' -o -perm -4000 -o -perm g=u,u=rw,a+r,g+w
t ! -type l -perm /u=s,o=t -o -perm u=rwX,go=rX
t -perm /000 -a -perm -a+x -not -type l
t -empty
t t/empty -maxdepth 1 -type d -empty
t -maxdepth 0
t -mindepth 2 -maxdepth 2
t -xdev -path '*mounted*'
t -name skip -prune -o -name closed -prune -o -name '*.c' -print
t -prune
t -name many -prune -o -type f -print -print
t deep -name file -size 1
deep -empty -o -type f
t -name
t '(' -print
END
}

answer() {
	echo "== $query"
	status=0
	eval "setpriv --reuid 65534 --regid 65534 --clear-groups $* $query" 2>complaints || status=$?
	echo "status $status"
	grep -o 'Permission denied\|No such file' complaints || true
}

queries | while read -r query; do
	answer /usr/bin/find >>"$RESULTS/gnu"
	answer anycall-find --require >>"$RESULTS/require"
	answer anycall-find --plain >>"$RESULTS/plain"
done
record exec anycall-find t -exec true ';'
record size anycall-find t -size 1T
# shellcheck disable=SC2046 # Each is a word.
record deep anycall-find t $(yes ! | head -n 5000) -print
underpass anycall unload anycall-find
