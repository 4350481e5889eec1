---
galaxy_info:
  author: The muster.kube maintainers
  description: Makes blank systemd hosts a highly available Kubernetes control plane, with kubeadm
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
