apiVersion: v2
name: cleave
description: Trains graph neural networks on graphs too large for one GPU
type: application
version: 0.3.0
appVersion: "0.3.0"
# Pods learn their ordinal from the label apps.kubernetes.io/pod-index.
kubeVersion: ">=1.28.0-0"
