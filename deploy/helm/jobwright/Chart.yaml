apiVersion: v2
name: jobwright
description: A drop-in controller for batch/v1 Jobs that counts exactly once and keeps its backoff through restarts
type: application
version: 0.1.0
appVersion: "0.1.0"
keywords: [batch, jobs, controller]
