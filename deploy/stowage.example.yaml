# Copy this to stowage.yaml. `stowage deploy` checks it and puts it in every zip, and the chart takes the same file.
# docs/reference/settings.md lists every setting.
clusters:
  # Stowage's name for the cluster, and the chart's `cluster` value.
  main:
    eks:
      name: my-cluster
      # For a cluster in another account:
      # roleArn: arn:aws:iam::210987654321:role/stowage
  # other:
  #   kubeconfigSecret: stowage/other/kubeconfig

drivers:
  # Stowage stands by until `stowage adopt ebs.csi.aws.com --yes`.
  ebs.csi.aws.com:
    native: true
    sidecars: { namespace: kube-system, failBackAfter: 5m }
  # rbd.csi.ceph.com:
  #   endpoint: csi-gateway.internal.example.com:9443
  #   tls:
  #     secret: stowage/rbd/client-tls
