---
galaxy_info:
  author: The muster.kube maintainers
  description: Internal. Takes a wave through the table of phases
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
  platforms:
    - name: Debian
      versions: [bookworm, trixie]
dependencies: []
