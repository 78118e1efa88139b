apiVersion: v2
name: lanyard-agent
description: Lanyard's agent, which joins a cluster to a hub and applies what is assigned to it
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.25.0-0"
keywords: [multicluster, rbac]
