#!/bin/bash
# What run.sh sources to start a cluster: a control plane on loopback, and one node in a guest.
# It needs $parts, from parts.sh, and an empty $work. Each program's output goes to $logs.
#
# shellcheck disable=SC2154 # The caller sets those.

ETCD_PORT=23790 API_PORT=26443 KUBELET_PORT=26250

# start NAME COMMAND...
start() {
	"${@:2}" &>>"$logs/$1.log" </dev/null &
	echo $! >"$work/$1.pid"
}

stop() {
	kill -KILL "$(<"$work/$1.pid")" 2>/dev/null || true
	rm "$work/$1.pid"
}

stop_all() {
	local file
	for file in "$work"/*.pid; do
		[[ ! -e $file ]] || stop "$(basename "$file" .pid)"
	done
}

# certify NAME SUBJECT [OPTION]...: makes NAME.key and NAME.crt.
certify() {
	openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj "$2" \
		-keyout "$work/$1.key" -out "$work/$1.crt" "${@:3}" 2>/dev/null
}

# kubeconfig HOST
kubeconfig() {
	cat <<-END
		{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
		"clusters": [{"name": "test", "cluster": {"server": "https://$1:$API_PORT",
		"certificate-authority-data": "$(base64 -w0 "$work/ca.crt")"}}],
		"users": [{"name": "test", "user": {"client-certificate-data": "$(base64 -w0 "$work/admin.crt")",
		"client-key-data": "$(base64 -w0 "$work/admin.key")"}}]}
	END
}

start_api_server() {
	start api kube-apiserver --etcd-servers=http://127.0.0.1:$ETCD_PORT --bind-address=127.0.0.1 \
		--advertise-address=10.0.2.2 --endpoint-reconciler-type=none --secure-port=$API_PORT \
		--tls-cert-file="$work/api.crt" --tls-private-key-file="$work/api.key" --client-ca-file="$work/ca.crt" \
		--kubelet-client-certificate="$work/admin.crt" --kubelet-client-key="$work/admin.key" \
		--kubelet-preferred-address-types=Hostname --authorization-mode=RBAC --allow-privileged \
		--service-account-issuer=test --service-account-key-file="$work/api.key" \
		--service-account-signing-key-file="$work/api.key" --service-cluster-ip-range=10.96.0.0/24
	await kubectl get --raw /readyz
}

start_control_plane() {
	local signed=(-CA "$work/ca.crt" -CAkey "$work/ca.key" -addext basicConstraints=CA:FALSE)
	local options=(--kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0)
	certify ca /CN=ca
	certify api /CN=api "${signed[@]}" -addext subjectAltName=IP:127.0.0.1,IP:10.0.2.2
	certify admin /O=system:masters/CN=admin "${signed[@]}"
	kubeconfig 127.0.0.1 >"$KUBECONFIG"
	chmod 600 "$KUBECONFIG"
	start etcd etcd --data-dir="$work/etcd" --unsafe-no-fsync --listen-peer-urls=http://127.0.0.1:$((ETCD_PORT + 1)) \
		--{listen,advertise}-client-urls=http://127.0.0.1:$ETCD_PORT
	start_api_server
	start scheduler kube-scheduler "${options[@]}"
	start controllers kube-controller-manager "${options[@]}" --root-ca-file="$work/ca.crt" \
		--node-monitor-grace-period=10m
}

# start_node FOLDER: boots guest.sh, with the folder's files in /root.
start_node() {
	local arguments=(
		root=/dev/nvme0n1 rw console=ttyS0 quiet pti=off panic=-1 oops=panic panic_on_warn=1 net.ifnames=0
		no_timer_check tsc=reliable cryptomgr.notests "kubelet_port=$KUBELET_PORT"
		systemd.run=/guest.sh systemd.run_success_action=none systemd.run_failure_action=poweroff
		systemd.unit=multi-user.target systemd.wants=kernel-command-line.service
	)
	kubeconfig 10.0.2.2 >"$1/kubeconfig"
	cp "$work/ca.crt" "$1"
	cp --sparse=always "$parts/node/disk.raw" "$work"
	{
		echo "write $here/guest.sh guest.sh"
		echo "cd /root"
		find "$1" -type f -printf 'write %p %f\n'
	} | /sbin/debugfs -w -f - "$work/disk.raw" &>/dev/null
	start node qemu-system-x86_64 -nodefaults -no-user-config -no-reboot -display none \
		-accel tcg -cpu max -smp 2 -m 3072 -kernel "$parts"/node/vmlinuz-* -append "${arguments[*]}" \
		-drive "file=$work/disk.raw,id=disk,if=none,format=raw,cache=unsafe" -device nvme,drive=disk,serial=disk \
		-nic "user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:$KUBELET_PORT-:$KUBELET_PORT" \
		-serial "file:$logs/console.log" -serial "file:$logs/guest.log"
}
