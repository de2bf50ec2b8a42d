# shellcheck shell=bash
# A private container engine, for machines that have none or cannot pull images. It lives in
# namespaces of its own: its network has no way out, and all it starts ends with it.

# One Debian root serves as the engine's own and as the base of the node image.
debian_packages=(
  bash coreutils dash findutils grep hostname mawk mount procps sed util-linux
  conntrack containerd containernetworking-plugins iproute2 iptables runc tini
  docker.io docker-cli docker-buildx
  busybox-static etcd-server nats-server
)
debian=$cache/debian-$(digest "$debian_suite" "${debian_packages[@]}")
engine_cgroup=jobwright-kind-$$

unpack_debian_root() {
  local tool
  debian_unpack "$debian" "${debian_packages[@]}"
  # What the packages' install scripts would have done.
  for tool in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "$debian/usr/sbin/$tool"; done
  ln -s mawk "$debian/usr/bin/awk"
  echo 'root:x:0:0::/root:/bin/bash' >"$debian/etc/passwd"
  echo 'root:x:0:' >"$debian/etc/group"
  echo '127.0.0.1 localhost' >"$debian/etc/hosts"
  echo 'nameserver 127.0.0.1' >"$debian/etc/resolv.conf"
  mkdir -p "$debian/usr/lib/modules" # kind mounts it into every node
}

# Starts the engine, points the docker client at it, and sets `inside` to the command prefix
# that runs a program in the engine's network.
start_engine() {
  ((EUID == 0)) || die "no running engine can pull images, and starting a private one needs root"
  [[ -n $(debian_mirror) ]] || die "no running engine can pull images, and building them needs Debian"
  cached "$debian" unpack_debian_root

  mkdir -p "$work"/{bin,client/cli-plugins}
  ln -s "$debian/usr/bin/docker" "$work/bin/"
  ln -s "$debian/usr/libexec/docker/cli-plugins/docker-buildx" "$work/client/cli-plugins/"
  PATH=$work/bin:$PATH
  export DOCKER_HOST=unix://$work/docker.sock DOCKER_CONFIG=$work/client
  unset DOCKER_CONTEXT DOCKER_TLS_VERIFY
  # kind would hand these to the node, and no proxy can be reached from here.
  unset {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

  say "starting a private container engine"
  # The death signal covers the one exit that runs no trap: SIGKILL.
  setpriv --pdeathsig KILL unshare --net --mount --uts --ipc --pid --fork --kill-child \
    "$here/engine-init" "$debian" "$work" "$engine_cgroup" >"$work/engine.log" 2>&1 &
  engine=$!
  local deadline=$((SECONDS + 90))
  until docker version >/dev/null 2>&1; do
    if ! kill -0 "$engine" 2>/dev/null || ((SECONDS > deadline)); then
      die "the engine did not start: $(tail -n 20 "$work/engine.log")"
    fi
    sleep 0.2
  done
  inside=(nsenter "--net=/proc/$engine/ns/net")
}

stop_engine() {
  [[ -n ${engine:-} ]] || return 0
  # Killing the first process of a PID namespace kills the rest, and its parent waits for that.
  { xargs -r kill -KILL <"/proc/$engine/task/$engine/children" || kill -KILL "$engine"; } 2>/dev/null || true
  wait "$engine" 2>/dev/null || true
  # A cgroup can be removed only once its last process is gone.
  local deadline=$((SECONDS + 30))
  until remove_cgroups 2>/dev/null || ((SECONDS > deadline)); do sleep 0.2; done
}

remove_cgroups() {
  find /sys/fs/cgroup -depth -type d \( -name "$engine_cgroup" -o -path "*/$engine_cgroup/*" \) -delete
}
