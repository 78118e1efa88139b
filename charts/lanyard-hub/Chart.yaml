apiVersion: v2
name: lanyard-hub
description: Lanyard's hub, where access and workloads are assigned to a fleet of clusters
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [multicluster, rbac]
