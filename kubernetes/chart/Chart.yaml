apiVersion: v2
name: underpass
description: Speeds up labelled pods that make many system calls
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
