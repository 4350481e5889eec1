---
galaxy_info:
  author: The muster.kube maintainers
  description: Installs and configures containerd for Kubernetes
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
