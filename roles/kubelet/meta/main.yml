---
galaxy_info:
  author: The muster.kube maintainers
  description: Makes a systemd host a worker of an existing Kubernetes cluster, and keeps it that way
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
