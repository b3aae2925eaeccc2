#!/bin/sh
# Loads amdgpu with the node's own modprobe, which knows its modules, options and blacklist. It always succeeds: the
# plugin waits for a driver that comes later.

# `kubectl describe pod` shows this too.
finish() {
  echo "$1"
  echo "$1" >/dev/termination-log
  exit 0
}

on_node() {
  busybox timeout -s KILL 300 busybox chroot /proc/1/root "$@" 2>&1
}

has_amd_gpu() {
  for device in /sys/bus/pci/devices/*; do
    read -r vendor <"$device/vendor" || continue
    read -r class <"$device/class" || continue
    # A display controller or a processing accelerator.
    case $vendor:$class in 0x1002:0x03* | 0x1002:0x12*) return 0 ;; esac
  done 2>/dev/null
  return 1
}

[ -d /sys/module/amdgpu ] && finish "amdgpu is loaded already"
has_amd_gpu || finish "this node has no AMD GPU, so amdgpu is not loaded"

for modprobe in /usr/sbin/modprobe /sbin/modprobe /usr/bin/modprobe /run/current-system/sw/bin/modprobe ""; do
  [ -n "$modprobe" ] || finish "cannot load amdgpu: found no modprobe to run on this node; load it by the node's own means"
  on_node "$modprobe" --version >/dev/null && break
done

said=$(on_node "$modprobe" --use-blacklist amdgpu) ||
  finish "cannot load amdgpu: ${said:-modprobe gave no reason}; 'rocport doctor' on the node looks for the cause"
[ -d /sys/module/amdgpu ] || finish "cannot load amdgpu: modprobe passed it over, as it does a blacklisted module"
finish "loaded amdgpu"
