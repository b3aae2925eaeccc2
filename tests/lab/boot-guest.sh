#!/bin/busybox sh
# shellcheck shell=dash
# The first process of a guest, in its initial RAM disk. Assembles the root and hands over to systemd.
set -eu
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done
mount -t devtmpfs dev /dev
mount -t ext4 -o noatime,nobarrier /dev/vda /root

# Only once, so that what a test changes outlives a reboot.
[ -d /root/lab ] || cp -a /seed/. /root
mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 lab /root/lab
ip link set eth0 up
ip address add 10.0.2.15/24 dev eth0
ip route add default via 10.0.2.2

# A test may leave a distribution's own initramfs here, unpacked. It then finds the root and boots it.
if [ -d /root/lab/initramfs ]; then
  mkdir /next
  mount -t tmpfs next /next
  cp -a /root/lab/initramfs/. /next
  umount /root/lab /root /dev
  exec switch_root /next /init
fi

mount -t sysfs sysfs /root/sys
simulated=/root/var/lib/lab
if [ -d $simulated/sys ]; then
  # A user namespace may mount sysfs only where a real one is already in full view.
  mkdir -p $simulated/real-sys
  mount -t sysfs sysfs $simulated/real-sys
  for part in bus class dev devices module; do
    mkdir -p $simulated/sys/$part $simulated/work/$part
    mount -t overlay -o lowerdir=/root/sys/$part,upperdir=$simulated/sys/$part,workdir=$simulated/work/$part \
      lab /root/sys/$part
  done
  cp -a $simulated/dev/. /dev
fi
mount --move /dev /root/dev
exec switch_root /root /sbin/init
