#!/bin/bash
# The node: checks `attach --container` with containerd and Podman, and then starts the kubelet.
#
# shellcheck disable=SC2317 # The checks are called by name.
set -uo pipefail
exec >/dev/ttyS1 2>&1
stty -F /dev/ttyS1 -onlcr
cd /root || exit
# shellcheck source=tests/package/checks.sh
. ./checks.sh
export PATH=/root:$PATH

# Pods get addresses in the emulator's own network, so they reach the API server with no proxy.
the_runtime_starts() {
	await test -e /sys/class/net/eth0
	ip link add br0 type bridge
	ip link set eth0 master br0 up
	ip address add 10.0.2.15/24 dev br0
	ip link set br0 up
	ip route add default via 10.0.2.2
	install -D network.conflist /etc/cni/net.d/00-test.conflist
	systemd-run -q --unit=runtime -p Delegate=yes containerd --config /root/containerd.toml
	await ctr version
	ctr -n k8s.io images import images.tar
}

is_accelerated() {
	local pid
	underpass attach --container "$1" --transition-ns 1000000
	await says translated underpass status --sites
	pid=$(underpass status --json | sed -n 's/.*"pid": *\([0-9]*\).*/\1/p;T;q')
	says $'Seccomp:\t2' cat "/proc/$pid/status"
	says "Detached container $1" underpass detach --container "$1"
}

copy=(dd if=/dev/zero of=/dev/null bs=64)

a_containerd_container_is_attached() {
	insmod underpass.ko
	systemd-run -q --unit=underpass -p Type=notify /root/underpass daemon
	ctr -n k8s.io run --detach --null-io --seccomp --cpus 0.3 localhost/redis:test copier "${copy[@]}"
	is_accelerated copier
	ctr -n k8s.io tasks delete --force copier
}

a_podman_container_is_attached() {
	local root=(/var/lib/containerd/*overlayfs/snapshots/1/fs)
	podman --runtime runc run --detach --name writer --network none --cpus 0.3 --rootfs "${root[0]}:O" "${copy[@]}"
	is_accelerated writer
	podman kill writer
	await says "is not running" underpass attach --container writer
	says "know no container wrier" underpass attach --container wrier
}

the_kubelet_starts() {
	systemctl stop underpass
	await rmmod underpass
	echo "port: $(sed 's/.*kubelet_port=\([0-9]*\).*/\1/' /proc/cmdline)" >>kubelet.yaml
	systemd-run -q --unit=kubelet /root/kubelet --config /root/kubelet.yaml --kubeconfig /root/kubeconfig \
		--hostname-override localhost --node-ip 10.0.2.15
}

run_checks the_runtime_starts a_containerd_container_is_attached a_podman_container_is_attached the_kubelet_starts
systemd-run -q sh -c 'journalctl -f -n all -u kubelet -u runtime >/dev/ttyS0'
