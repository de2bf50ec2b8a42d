  # Appended to cluster.yaml: the names of the images that the home-made node carries.
  - |
    kind: ClusterConfiguration
    imageRepository: localhost/kubernetes
    dns: { imageTag: local }
    etcd:
      local: { imageTag: local }
