# What `npm run test:localstack` deploys. To have these functions serve a cluster, put its kubeconfig in this secret.
clusters:
  local:
    kubeconfigSecret: stowage/local/kubeconfig
