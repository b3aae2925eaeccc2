# The chart's values for deployment.yaml: each GPU is offered four times as amd.com/gpu.
#   helm upgrade rocport rocport-*.tgz --namespace rocport --reuse-values --values deployment.values.yaml
# On nodes with the packages, write the same pool into /etc/rocport/config.toml.
node:
  settings: |
    [[pool]]
    gpus = "all"
    share = "time"
    replicas = 4
