# No provisioner runs here, so claims bind to these folders, which the entrypoint makes:
# three for a NATS cluster and one for a single server.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: kubernetes.io/no-provisioner
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: volume-1 }
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  capacity: { storage: 10Gi }
  hostPath: { path: /var/volumes/1 }
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: volume-2 }
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  capacity: { storage: 10Gi }
  hostPath: { path: /var/volumes/2 }
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: volume-3 }
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  capacity: { storage: 10Gi }
  hostPath: { path: /var/volumes/3 }
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: volume-4 }
spec:
  storageClassName: standard
  accessModes: [ReadWriteOnce]
  capacity: { storage: 10Gi }
  hostPath: { path: /var/volumes/4 }
