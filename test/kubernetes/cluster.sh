#!/bin/bash
# Runs a command beside a real one-node cluster with gVisor, to which deploy/ has been applied. main.ts calls it.
# All of it is in namespaces of its own, and ends with the command. runsc has its stock flags, as on a managed cluster.
set -euo pipefail

if [ -z "${CLUSTER:-}" ]; then
  CLUSTER=$(mktemp -d /var/tmp/pk-XXXXXX)
  export CLUSTER CGROUP=${CLUSTER##*/}
  tear_down() {
    find /sys/fs/cgroup -depth -type d -path "*/$CGROUP*" -exec rmdir {} + || true
    rm -rf --one-file-system "$CLUSTER"
  }
  trap tear_down EXIT
  unshare --net --mount --uts --pid --fork --mount-proc --kill-child bash "$0" "$@"
  exit
fi

# The address of the API, which is also the first of the services' range, so that pods reach it with no kube-proxy.
API=198.19.0.1
PODS=198.18.0.0/22
REPOSITORY=$PWD
cd "$CLUSTER"

await() {
  for _ in $(seq 600); do "$@" >/dev/null 2>&1 && return; sleep 0.3; done
  tail -n 20 ./*.log >&2
  "$@"
}

isolate() {
  hostname node
  for folder in run var/lib var/log; do mkdir -p "$folder" && mount --bind "$folder" "/$folder"; done
  # kubelet would rewrite these for the whole machine.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1; do
    echo "${setting#*=}" >"sysctl-${setting//\//-}"
    mount --bind "sysctl-${setting//\//-}" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
  for hierarchy in $(findmnt -n -l -t cgroup,cgroup2 -o TARGET); do
    mkdir -p "$hierarchy/$CGROUP"
    for file in cpuset.cpus cpuset.mems; do
      if [ -f "$hierarchy/$file" ]; then cat "$hierarchy/$file" >"$hierarchy/$CGROUP/$file"; fi
    done
  done
  ip link set lo up
  ip link add node type bridge
  ip address add "$API/32" dev node
  ip link set node up
}

kubeconfig() {
  cat <<YAML
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$API", certificate-authority: $CLUSTER/api.pem}}]
users: [{name: test, user: {token: "$1"}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: pymcp}}]
current-context: test
YAML
}

control_plane() {
  local token
  token=$(openssl rand -hex 16)
  openssl req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=api -addext "subjectAltName=IP:$API" -keyout api.key -out api.pem 2>/dev/null
  echo "$token,admin,admin,system:masters" >tokens.csv
  kubeconfig "$token" >admin.yaml
  etcd --data-dir etcd --unsafe-no-fsync >etcd.log 2>&1 &
  # It comes back when a test ends it by the id in api.pid.
  while :; do
    kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$API --secure-port=443 --service-cluster-ip-range=$API/24 \
      --tls-cert-file=api.pem --tls-private-key-file=api.key --token-auth-file=tokens.csv --authorization-mode=RBAC \
      --service-account-key-file=api.key --service-account-signing-key-file=api.key --service-account-issuer=https://api \
      --kubelet-preferred-address-types=InternalIP --endpoint-reconciler-type=none &
    echo $! >api.pid
    wait $! || true
  done >api.log 2>&1 &
  await kubectl get --raw /readyz
  kube-controller-manager --kubeconfig=admin.yaml --leader-elect=false --root-ca-file=api.pem --service-account-private-key-file=api.key >controllers.log 2>&1 &
  kube-scheduler --kubeconfig=admin.yaml --leader-elect=false >scheduler.log 2>&1 &
}

node() {
  mkdir -p cni
  cat >cni/bridge.conflist <<JSON
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "$PODS"}}]}
JSON
  # Debian's build cannot set up a network on newer kernels.
  printf 'binary_name = "%s"\n[runsc_config]\nnetwork = "none"\n' "$OLD_RUNSC" >old-runsc.toml
  cat >containerd.toml <<TOML
version = 2
[plugins."io.containerd.grpc.v1.cri"]
restrict_oom_score_adj = true
disable_apparmor = true
sandbox_image = "docker.io/library/pymcp-test:pause"
cni = {bin_dir = "$CNI_PLUGINS", conf_dir = "$CLUSTER/cni"}
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes]
runc = {runtime_type = "io.containerd.runc.v2"}
gvisor = {runtime_type = "io.containerd.runsc.v1"}
gvisor-old = {runtime_type = "io.containerd.runsc.v1", options = {TypeUrl = "io.containerd.runsc.v1.options", ConfigPath = "$CLUSTER/old-runsc.toml"}}
TOML
  cat >kubelet.yaml <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
cgroupRoot: /$CGROUP
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
protectKernelDefaults: true
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 1Mi}
resolvConf: ""
YAML
  containerd --config containerd.toml >containerd.log 2>&1 &
  await ctr version
  for image in "$IMAGES"/*.tar; do ctr -n k8s.io images import - <"$image" >/dev/null; done
  kubelet --config=kubelet.yaml --kubeconfig=admin.yaml --node-ip=$API >kubelet.log 2>&1 &
  await kubectl wait --for=condition=Ready node/node
}

# The cluster has no provisioner. This one keeps volumes ready, and removes those whose claim has gone.
provision() {
  local made=0 phases name
  while sleep 1; do
    phases=$(kubectl get pv --no-headers -o custom-columns=:metadata.name,:status.phase) || continue
    for name in $(awk '$2 == "Released" { print $1 }' <<<"$phases"); do
      kubectl delete pv "$name" --wait=false && rm -rf "/var/lib/volumes/$name"
    done
    if [ "$(grep -c Available <<<"$phases")" -lt 30 ]; then
      made=$((made + 30))
      for name in $(seq -f v%g $((made - 29)) $made); do
        echo "---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: $name}, spec: {capacity: {storage: 1Pi}, accessModes: [ReadWriteOnce],
  hostPath: {path: /var/lib/volumes/$name, type: DirectoryOrCreate}}}"
      done | kubectl create -f - || true
    fi
    sleep 4
  done
}

runtimes() {
  for name in gvisor gvisor-old runc; do
    echo "---
{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: $name}, handler: $name}"
  done
}

package_index() {
  for wheel in "$WHEELS"/*.whl; do
    project=$(basename "$wheel" | cut -d- -f1 | tr _ -)
    mkdir -p "index/$project" && cp "$wheel" "index/$project"
  done
  python3 -m http.server -d index -b 127.0.0.1 8000 &>index.log &
  export PYMCP_INDEX_URL=http://127.0.0.1:8000
}

export KUBECONFIG=$CLUSTER/admin.yaml KUBECACHEDIR=$CLUSTER/cache no_proxy='*' NO_PROXY='*'
echo "Starting the cluster." >&2
isolate
package_index
control_plane
node
runtimes | kubectl create -f - >/dev/null
# The server's own claim needs a kind of volume for which the node heeds fsGroup.
mkdir -p /var/lib/volumes/state
kubectl create -f - >/dev/null <<<"---
{apiVersion: v1, kind: PersistentVolume, metadata: {name: state}, spec: {capacity: {storage: 4Gi},
  accessModes: [ReadWriteOnce], claimRef: {namespace: pymcp, name: pymcp-state}, local: {path: /var/lib/volumes/state},
  nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: kubernetes.io/os, operator: Exists}]}]}}}}"
provision &>provision.log &
kubectl apply -k "$REPOSITORY/deploy" >/dev/null
kubectl create secret generic pymcp-tokens --from-literal=tokens=ann:ann-token-0123456789 >/dev/null
await kubectl get serviceaccount default
kubeconfig "$(kubectl create token pymcp --duration=3h)" >pymcp.yaml

cd "$REPOSITORY"
unset PYMCP_RUNTIME
KUBECONFIG=$CLUSTER/pymcp.yaml PYMCP_BACKEND=kubernetes "$@"
