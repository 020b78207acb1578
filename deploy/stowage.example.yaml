# Copy this to stowage.yaml. `npm run package` checks it and puts it in every zip, and the chart takes the same file.
# docs/settings.md lists every setting.
clusters:
  # Stowage's name for the cluster, and the chart's `cluster` value.
  main:
    eks:
      name: my-cluster
  # other:
  #   kubeconfigSecret: stowage/other/kubeconfig

drivers:
  ebs.stowage.dev: {}
  # rbd.csi.ceph.com:
  #   endpoint: csi-gateway.internal.example.com:9443
  #   tls:
  #     secret: stowage/rbd/client-tls
