---
namespace: muster
name: kube
version: 0.3.0
readme: README.md
authors:
  - The muster.kube maintainers
description: Kubernetes node pools on your own machines and on Scaleway Kapsule, and isolated jobs on them
license:
  - GPL-3.0-or-later
tags: [kubernetes, kubelet, containerd, cloud, infrastructure, linux, scaleway]
dependencies: {}
# Galaxy insists on an address. The project has no public one yet.
repository: https://example.org/muster/kube
build_ignore:
  - ".*"
  - "*/.muster"
  - "*/__pycache__"
  - Makefile
  - dist
  - pyproject.toml
  - tests
  - tools
