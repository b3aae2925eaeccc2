# Packs the files that ./release has put in the build root. It uses no distribution's macros, since it serves all.
%global _buildhost rocport
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1
%global _binary_payload w6.gzdio
%global _build_id_links none
%global __os_install_post %{nil}
%global __spec_install_pre %{___build_pre}
%global units /usr/lib/systemd/system

# The first argument of a scriptlet is how many versions of the package there are, once this step is done.
%define start_or_restart() \
[ "$1" != 1 ] || systemctl --quiet enable %{**} 2>/dev/null || : \
if [ -d /run/systemd/system ]; then \
  systemctl daemon-reload \
  if [ "$1" = 1 ]; then systemctl start %{**}; else systemctl try-restart %{**}; fi || : \
fi

%define stop_for_good() \
if [ "$1" = 0 ]; then \
  [ ! -d /run/systemd/system ] || systemctl stop %{**} || : \
  systemctl --quiet disable %{**} 2>/dev/null || : \
fi

Name: rocport
Version: %{rocport_version}
Release: 1
Summary: AMD GPUs for containers
License: Apache-2.0
Recommends: kmod

%description
Gives Docker, Podman, containerd and CRI-O containers AMD GPUs that any user
of any image can open, and lends them the host's ROCm.

%package agent
Summary: Metrics and usage records for AMD GPUs
Requires: rocport = %{version}-%{release}

%description agent
The agent, which serves metrics and records who held each GPU. It needs no
Kubernetes, and labels the node if there is one. Also the load test
rocport-burn.

%package kubernetes
Summary: AMD GPUs for Kubernetes pods
Requires: rocport-agent = %{version}-%{release}

%description kubernetes
The device plugin, the DRA driver, the scheduler extender and a kubectl plugin.

%package amd-compat
Summary: The name amd-container-runtime for rocport's runtime shim
BuildArch: noarch
Requires: rocport >= %{version}
Conflicts: amd-container-toolkit

%description amd-compat
Docker's --gpus option looks for a program of this name.

%install
ln -s rocport-runtime %{buildroot}/usr/bin/amd-container-runtime
mkdir -p %{buildroot}/etc/rocport

%pre
# For this unit, an upgrade from a release that lacks it is a first install.
[ -e %{units}/rocport-partition.service ] || touch /run/rocport-partition.is-new || :

%post
if rm /run/rocport-partition.is-new 2>/dev/null || [ "$1" = 1 ]; then
  systemctl --quiet enable rocport-partition.service 2>/dev/null || :
fi
if [ "$1" = 1 ]; then
  # No package owns it: `rocport configure --default` edits it, and an upgrade must leave it alone.
  [ -e /etc/rocport/config.toml ] || [ -L /etc/rocport/config.toml ] ||
    install -m 644 /usr/share/rocport/config.toml /etc/rocport
  # Handing GPUs to vfio-pci belongs to boot, so this one is not started.
  systemctl --quiet enable rocport-vfio.service 2>/dev/null || :
  [ ! -d /run/systemd/system ] || [ -e /dev/kfd ] || modprobe --use-blacklist --quiet amdgpu 2>/dev/null || :
fi
%start_or_restart rocport-cdi.service rocport-cdi.timer

%preun
[ "$1" != 0 ] || /usr/share/rocport/unconfigure /usr/bin/rocport || exit 1
%stop_for_good rocport-cdi.timer rocport-cdi.service rocport-partition.service rocport-vfio.service
if [ "$1" = 0 ]; then
  /usr/bin/rocport cdi remove >/dev/null || :
  # Settings that say nothing go. Others stay, as the ledger does.
  if [ -f /etc/rocport/config.toml ] && ! grep -Eqv '^[[:space:]]*(#|$)' /etc/rocport/config.toml; then
    rm /etc/rocport/config.toml
  fi
  rm -f /var/lib/rocport/last-settings.toml
  rmdir /var/lib/rocport/configure /var/lib/rocport 2>/dev/null || :
fi

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%post agent
%start_or_restart rocport-agent.service

%preun agent
%stop_for_good rocport-agent.service
# Node Feature Discovery would go on labelling the node from it.
[ "$1" != 0 ] || rm -f /etc/kubernetes/node-feature-discovery/features.d/rocport

%pre kubernetes
# For the driver's unit, an upgrade from a release that lacks it is a first install.
[ "$1" = 1 ] || [ -e %{units}/rocport-dra.service ] || touch /run/rocport-dra.is-new || :

%post kubernetes
%start_or_restart rocport-plugin.service
if rm /run/rocport-dra.is-new 2>/dev/null; then set -- 1; fi
%start_or_restart rocport-dra.service

%preun kubernetes
%stop_for_good rocport-plugin.service rocport-dra.service

%files
%dir /etc/rocport
/usr/bin/rocport
/usr/bin/rocport-hook
/usr/bin/rocport-runtime
%{units}/rocport-cdi.*
%{units}/rocport-partition.service
%{units}/rocport-vfio.service
/usr/lib/modules-load.d/rocport.conf
/usr/lib/udev/rules.d/90-rocport.rules
/usr/share/bash-completion/completions/rocport
/usr/share/zsh/site-functions/_rocport
%license /usr/share/doc/rocport
%dir /usr/share/rocport
/usr/share/rocport/config.toml
/usr/share/rocport/unconfigure
/usr/share/man/man1/rocport.1
/usr/share/man/man5/rocport-config.5
/usr/share/man/man8/rocport-hook.8
/usr/share/man/man8/rocport-runtime.8

%files agent
/usr/bin/rocport-agent
/usr/bin/rocport-burn
%{units}/rocport-agent.service
/usr/share/man/man1/rocport-burn.1
/usr/share/man/man8/rocport-agent.8
/usr/share/rocport/monitoring

%files kubernetes
/usr/bin/kubectl-rocport
/usr/bin/rocport-dra
/usr/bin/rocport-plugin
/usr/bin/rocport-scheduler
%{units}/rocport-dra.service
%{units}/rocport-plugin.service
/usr/share/man/man1/kubectl-rocport.1
/usr/share/man/man8/rocport-dra.8
/usr/share/man/man8/rocport-plugin.8
/usr/share/man/man8/rocport-scheduler.8
/usr/share/rocport/burn-job.yaml
/usr/share/rocport/device-classes.yaml
/usr/share/rocport/memory-policy.json
/usr/share/rocport/scheduler
/usr/share/rocport/usage-rbac.yaml

%files amd-compat
/usr/bin/amd-container-runtime
