---
argument_specs:
  main:
    short_description: containerd, set up for Kubernetes
    author: The muster.kube maintainers (!UNKNOWN)
    description:
      - See C(docs/containerd.md) for what the role installs and how it behaves.
    options:
      containerd_state:
        type: str
        default: present
        description: >-
          C(present) or C(absent). C(absent) removes what the role installed and puts the package's config back. The
          kubelet role ignores this.
      containerd_package:
        type: str
        description: >-
          A package such as C(containerd), to use instead of upstream's release. It is installed on a host that has
          no containerd, and the role never replaces it.
      containerd_version:
        type: raw
        description: >-
          A release such as C("2.3.7"), which every host then gets. Wins over O(containerd_package). Unset, a blank
          host gets 2.3.7, and a node keeps what it has until its kubelet needs a newer one.
      containerd_archive:
        type: raw
        description: >-
          That release's archive, as a path on the controller, a URL or C({src, checksum}). May hold C({version}) and
          C({arch}). Unset, it is the official one.
      containerd_runc_binary:
        type: raw
        description: >-
          A runc to install, given as O(containerd_archive) is. Unset, it is the official 1.5.2 beside an official
          archive, and otherwise the distribution's.
      containerd_manage_config:
        type: bool
        default: true
        description: >-
          False leaves C(/etc/containerd/config.toml) alone.
      containerd_takeover:
        type: bool
        default: false
        description: >-
          Keeps the settings of a config that somebody else edited, under the role's. C(kubelet_takeover) implies it.
      containerd_config:
        type: raw
        default: {}
        description: >-
          Settings merged deeply over the role's. The version 2 layout is translated for containerd 2. C(null) removes a
          key.
      containerd_registries:
        type: raw
        default: {}
        description: >-
          By registry host, a map with any of C(url), C(mirrors), C(ca_file), C(cert_file), C(key_file), C(skip_verify),
          C(username) and C(password). A key is C(HOST), C(HOST:PORT) or C(_default). A mirror's CA and login go under
          its own host's key. Files are paths on the controller, or PEM text. A login is kept in C(config.toml), which
          only root can read, and a change to it restarts containerd.
      containerd_service_overrides:
        type: raw
        default: {}
        description: >-
          Directives for the unit's C([Service]) section, each with a value or a list of values. C("") resets one.
      containerd_proxy:
        type: raw
        default: {}
        description: >-
          C({http_proxy, https_proxy, no_proxy}). Unset, it is C(kubelet_proxy).
