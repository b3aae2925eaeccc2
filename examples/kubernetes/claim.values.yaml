# The chart's values for claim.yaml: the DRA driver offers the GPUs, and the device plugin stands by.
#   helm upgrade rocport rocport-*.tgz --namespace rocport --reuse-values --values claim.values.yaml
node:
  settings: |
    kubernetes = "dra"
