#!/bin/bash
# Uses the chart as an administrator would, on a real kubelet in a guest.
#
# shellcheck disable=SC2317 # The checks are called by name.
set -uo pipefail
shopt -s inherit_errexit
cd "$(dirname "$0")/../.." || exit
top=$PWD here=$PWD/tests/kubernetes logs=$PWD/target/kubernetes
# shellcheck source=tests/package/checks.sh
. tests/package/checks.sh
# shellcheck source=tests/kubernetes/cluster.sh
. tests/kubernetes/cluster.sh

METRICS_PORT=29877 PROMETHEUS_PORT=29090
chart=$top/kubernetes/chart
parts=$("$here/parts.sh") && work=$(mktemp -d) || exit
trap 'stop_all; rm -rf "$work"' EXIT
export PATH=$parts/tools/bin:$PATH KUBECONFIG=$work/kubeconfig KUBECACHEDIR=$work/kubectl
rm -rf "$logs"
mkdir -p "$logs" "$work"/{images,payload}
cd "$work" || exit

ours() {
	kubectl --namespace underpass "$@"
}

show_state() {
	kubectl get pods --all-namespaces
	ours logs daemonset/underpass --all-containers --prefix --tail 15
}

# deploy [OPTION]...
deploy() {
	helm upgrade --install underpass "$chart" --namespace underpass --create-namespace -f "$here/values.yaml" "$@"
	ours rollout status daemonset/underpass --timeout "${PATIENCE}s"
}

# status FILTER
status() {
	ours exec daemonset/underpass -- underpass status --json | jq --exit-status "$1"
}

redis_is_accelerated() {
	local count='.targets[] | select(.name == "listed/redis/server") | .totals.bypassed' before
	await status "$count"
	before=$(status "$count")
	await status "($count) > $before + 1000"
}

requests() {
	kubectl --namespace listed exec redis --container server -- redis-cli get counter:__rand_int__
}

is_served_past() {
	(($(requests) > $1))
}

no_request_failed() {
	await is_served_past $(($(requests) + 100))
	kubectl --namespace listed get pod redis --output json |
		jq --exit-status '[.status.containerStatuses[].state.running | values] | length == 2'
	says total_error_replies:0 kubectl --namespace listed exec redis --container server -- redis-cli info stats
}

the_chart_is_well_formed() {
	helm lint --strict "$chart" -f "$here/values.yaml" --set monitoring.operator=true,module.source=build
	promtool check rules "$chart/files/alerts.yaml"
	jq '{groups: [{name: "panels", rules: [.panels[].targets[] | {record: "panel", expr}]}]}' \
		"$chart/files/dashboard.json" >panels.json
	promtool check rules --lint=none panels.json
	fails helm template "$chart" --set 'namespace={a}'
}

the_images_build() {
	"$here/images.sh" "$parts/base.tar" "$work/images" "$work/payload/images.tar"
}

the_node_attaches_containers_and_joins() {
	cp "$here"/node/* "$top"/{tests/package/checks.sh,target/release/underpass} "$parts/tools/bin/kubelet" payload
	cp "$("$top/target/release/underpass" vm --kernel 6.12 --prepare)" payload/underpass.ko
	start_control_plane
	start_node "$work/payload"
	PATIENCE=900 await grep -qx finished "$logs/guest.log"
	sed 's/^/figure: /' "$logs/guest.log"
	fails grep ^FAILED "$logs/guest.log"
	await kubectl wait --for condition=Ready node/localhost
}

a_node_without_the_module_says_so() {
	local name
	for name in listed unlisted; do
		kubectl create namespace $name
		await kubectl --namespace $name create -f "$here/redis.yaml"
	done
	deploy
	says "every pod on this node runs natively" ours logs daemonset/underpass --container module
	await ours exec daemonset/underpass -- sh -c 'underpass status | grep "module is not loaded"'
	await is_served_past 0
}

a_labelled_pod_is_accelerated() {
	# As DKMS would leave it.
	# shellcheck disable=SC2016 # The inner shell expands it.
	ours exec daemonset/underpass -- chroot /proc/1/root sh -ec \
		'install -Dt "/lib/modules/$(uname -r)/updates/dkms" /root/underpass.ko; rm -r /lib/modules/*/kernel; depmod'
	ours rollout restart daemonset/underpass
	ours rollout status daemonset/underpass --timeout "${PATIENCE}s"
	redis_is_accelerated
}

one_in_an_unlisted_namespace_is_not() {
	local agent=(--as system:serviceaccount:underpass:underpass)
	kubectl --namespace unlisted wait --for condition=Ready pod/redis
	status '[.targets[].kubernetes.namespace] | unique == ["listed"]'
	kubectl auth can-i watch pods --namespace listed "${agent[@]}"
	fails kubectl auth can-i watch pods --namespace unlisted "${agent[@]}"
	fails kubectl auth can-i patch pods --namespace listed "${agent[@]}"
	kubectl --namespace unlisted delete pod redis --grace-period 1 --wait=false
}

prometheus_has() {
	curl -sfG http://127.0.0.1:$PROMETHEUS_PORT/api/v1/query --data-urlencode "query=$1" | jq --exit-status '.data.result[0]'
}

prometheus_scrapes_the_pods_figures() {
	cat >prometheus.yml <<-END
		rule_files: ["$chart/files/alerts.yaml"]
		scrape_configs: [{job_name: underpass, scrape_interval: 5s, static_configs: [{targets: ["127.0.0.1:$METRICS_PORT"]}]}]
	END
	start forward kubectl --namespace underpass port-forward daemonset/underpass $METRICS_PORT:9877
	start prometheus prometheus --config.file prometheus.yml --storage.tsdb.path prometheus \
		--web.listen-address 127.0.0.1:$PROMETHEUS_PORT
	await prometheus_has 'underpass_bypassed_total{namespace="listed", pod="redis", container="server"} > 1000'
	curl -sf http://127.0.0.1:$METRICS_PORT/metrics | promtool check metrics
	stop prometheus
	stop forward
}

attachments_outlast_the_api_server() {
	stop api
	sleep 20
	start_api_server
	await status .
	says "so its attachments stay" ours logs daemonset/underpass --container agent
	fails says detached ours logs daemonset/underpass
	redis_is_accelerated
}

removing_the_label_fails_no_request() {
	kubectl --namespace listed label pod redis underpass/accelerate-
	await status '.targets == [] and .module.arena_used == 0'
	no_request_failed
	kubectl --namespace listed label pod redis underpass/accelerate=true
	redis_is_accelerated
}

upgrading_fails_no_request() {
	local old
	old=$(ours get pods --output name)
	deploy --set guard.intervalSeconds=30
	[[ $(ours get pods --output name) != "$old" ]]
	redis_is_accelerated
	no_request_failed
}

uninstalling_fails_no_request() {
	helm uninstall underpass --namespace underpass
	await says "No resources" ours get pods
	no_request_failed
	fails grep 'Kernel panic' "$logs/console.log"
}

run_checks the_chart_is_well_formed the_images_build the_node_attaches_containers_and_joins \
	a_node_without_the_module_says_so a_labelled_pod_is_accelerated one_in_an_unlisted_namespace_is_not \
	prometheus_scrapes_the_pods_figures attachments_outlast_the_api_server removing_the_label_fails_no_request \
	upgrading_fails_no_request uninstalling_fails_no_request | tee "$logs/checks.log"
echo "$(grep -c '^ok ' "$logs/checks.log") passed, $(grep -c '^FAILED ' "$logs/checks.log") failed"
[[ ! -e failed ]]
