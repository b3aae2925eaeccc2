#!/bin/sh
# The first process of a test host, already in new namespaces. Assembles the root, says "ready", and lives until its
# standard input closes. With INIT "systemd", a line on that input makes it become systemd instead.
#   boot-host.sh EMPTY_FOLDER TREE CGROUP_VERSION INIT [SOURCE TARGET]...
set -eu
stage=$1 tree=$2 cgroup_version=$3 init=$4
shift 4

mount -t tmpfs lab "$stage"
mkdir "$stage/upper" "$stage/work" "$stage/root"
mount -t overlay lab -o "lowerdir=$tree,upperdir=$stage/upper,workdir=$stage/work" "$stage/root"
cd "$stage/root"

# An overlay cannot be the upper layer of an engine's own.
for folder in dev sys run tmp lab var/lib/docker var/lib/containerd var/lib/containers home; do
  mkdir -p "$folder"
  mount -t tmpfs -o mode=755 lab "$folder"
done
chmod 1777 tmp
mount -t proc proc proc
# A user namespace may mount sysfs only where a real one is already in full view.
mkdir lab/real-sys
mount -t sysfs sysfs lab/real-sys

mkdir dev/pts dev/shm dev/mqueue
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
mount -t tmpfs lab dev/shm
for node in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0; do
  numbers=${node#*:}
  mknod -m 666 "dev/${node%%:*}" c "${numbers%:*}" "${numbers#*:}"
done
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

mkdir -p sys/fs/cgroup
if [ "$cgroup_version" = 2 ]; then
  mount -t cgroup2 cgroup2 sys/fs/cgroup
else
  mount -t tmpfs -o mode=755 lab sys/fs/cgroup
  for controller in devices freezer pids cpuset; do
    mkdir "sys/fs/cgroup/$controller"
    mount -t cgroup -o "$controller" cgroup "sys/fs/cgroup/$controller"
  done
fi

while [ $# -gt 0 ]; do
  mkdir -p ".$2"
  mount --bind -o ro "$1" ".$2"
  shift 2
done

mkdir lab/old
pivot_root . lab/old
cd /
hash -r
umount --lazy /lab/old
# As under systemd, so that a mount that leaks from a container shows.
mount --make-rshared /
ip link set lo up
echo lab >/proc/sys/kernel/hostname
printf '127.0.0.1 localhost lab\n' >/etc/hosts
# The tree has a copy of this machine's, whose servers no test host can reach or should ask.
: >/etc/resolv.conf
echo ready
if [ "$init" = systemd ]; then
  read -r _
  # systemd manages the cgroup that it starts in, and all below it.
  echo 1 >/sys/fs/cgroup/cgroup.procs
  # No namespace confines what these capabilities allow.
  global=-sys_time,-sys_module,-sys_rawio,-syslog,-wake_alarm,-audit_control,-audit_read,-mac_admin,-sys_tty_config
  exec env container=lab setpriv --bounding-set=$global /sbin/init </dev/null >/dev/null 2>&1
fi
# With SIGCHLD ignored, the kernel reaps the orphans that we inherit.
exec env --ignore-signal=CHLD cat
