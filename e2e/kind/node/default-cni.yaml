# containerd sets up the pod network from cni.json, but kind insists on creating something here.
apiVersion: v1
kind: ConfigMap
metadata:
  name: no-network-add-on
  namespace: kube-system
