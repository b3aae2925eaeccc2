# Gives a team's namespace four whole GPUs and 48 GiB of shared ones:
#   kubectl apply --namespace TEAM -f resource-quota.yaml
# A namespace with no quota is not limited, so give the others one of zero:
#   sed 's/"[0-9]*"$/"0"/' resource-quota.yaml | kubectl apply --namespace OTHER -f -
# Each name is counted by itself, and one that is left out is not limited. Raise those that your nodes offer.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: amd-gpus
spec:
  hard:
    requests.amd.com/gpu: "4"
    requests.amd.com/gpu-mem: "48"
    # Devices in claims, on nodes that use DRA.
    gpu.amd.com.deviceclass.resource.k8s.io/devices: "0"
    gpu.amd.com-shared.deviceclass.resource.k8s.io/devices: "0"
    # With --resource_naming_strategy=mixed: every pair of modes that the driver has names for.
    requests.amd.com/spx_nps1: "0"
    requests.amd.com/spx_nps2: "0"
    requests.amd.com/spx_nps3: "0"
    requests.amd.com/spx_nps4: "0"
    requests.amd.com/spx_nps6: "0"
    requests.amd.com/spx_nps8: "0"
    requests.amd.com/dpx_nps1: "0"
    requests.amd.com/dpx_nps2: "0"
    requests.amd.com/dpx_nps3: "0"
    requests.amd.com/dpx_nps4: "0"
    requests.amd.com/dpx_nps6: "0"
    requests.amd.com/dpx_nps8: "0"
    requests.amd.com/tpx_nps1: "0"
    requests.amd.com/tpx_nps2: "0"
    requests.amd.com/tpx_nps3: "0"
    requests.amd.com/tpx_nps4: "0"
    requests.amd.com/tpx_nps6: "0"
    requests.amd.com/tpx_nps8: "0"
    requests.amd.com/qpx_nps1: "0"
    requests.amd.com/qpx_nps2: "0"
    requests.amd.com/qpx_nps3: "0"
    requests.amd.com/qpx_nps4: "0"
    requests.amd.com/qpx_nps6: "0"
    requests.amd.com/qpx_nps8: "0"
    requests.amd.com/cpx_nps1: "0"
    requests.amd.com/cpx_nps2: "0"
    requests.amd.com/cpx_nps3: "0"
    requests.amd.com/cpx_nps4: "0"
    requests.amd.com/cpx_nps6: "0"
    requests.amd.com/cpx_nps8: "0"
