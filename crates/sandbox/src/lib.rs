//! A real Kubernetes control plane and NATS as loopback processes, with a simulated node and a fault proxy.
