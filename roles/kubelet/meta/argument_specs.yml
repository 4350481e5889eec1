---
argument_specs:
  main:
    short_description: A Kubernetes worker
    author: The muster.kube maintainers (!UNKNOWN)
    description:
      - Makes a systemd host a worker of an existing Kubernetes cluster, and keeps it that way.
      - See C(docs/kubelet.md) for what the role installs and how it behaves.
    options:
      kubelet_state:
        type: str
        default: present
        description: >-
          C(present), C(stopped) or C(absent). C(stopped) stops and disables the units. C(absent) removes the pods and
          all that the role installed, and deletes the Node. C(absent) does not drain. A pool's member ignores this
          variable.
      kubelet_version:
        type: raw
        description: >-
          C("1.34"), C("1.34.3") or C(v1.34.3). C("1.34") keeps an installed 1.34.x. Unset, it is the installed version,
          and on a blank host the API server's.
      kubelet_allow_upgrade:
        type: bool
        default: false
        description: >-
          Allows a change of minor version, runtime, cgroup driver or data directory. Outside a pool nothing drains the
          node, so drain it first. The role also needs it to stop or remove a pool's member directly.
      kubelet_takeover:
        type: bool
        default: false
        description: >-
          Takes over a kubelet, a containerd config, or a CNI config or manifest of the same name, that is not the
          role's.
      kubelet_abandon_volumes:
        type: bool
        default: false
        description: >-
          Lets C(absent) remove a working node that has the only copy of a local volume. With no kubeconfig on the
          controller, the role cannot see such a volume and does not refuse.
      kubelet_binary:
        type: raw
        description: >-
          The kubelet, as a path on the controller, a URL or C({src, checksum}), or a map of those by version or
          architecture. May hold C({version}), C({minor}) and C({arch}). Unset, it is the official release. With a
          version such as C("1.34"), a blank host gets the newest such file that exists.
      kubelet_binary_checksum:
        type: str
        description: >-
          C(sha256:<digits>), C(sha512:<digits>) or C(sha256:<URL of a checksum file>).
      kubelet_api_server:
        type: str
        description: >-
          The URL at which the host reaches the API server. Unset, it comes from the controller's kubeconfig; in a
          cluster from C(muster_cluster), it is the node's own proxy.
      kubelet_ca_cert:
        type: str
        description: >-
          The cluster's CA. A path on the controller, PEM text, or an absolute path that only the host has. Unset, it
          comes from the controller's kubeconfig.
      kubelet_bootstrap_token:
        type: str
        no_log: true
        description: >-
          The token to join with. Unset, the controller creates a short-lived one and deletes it after the join. A joined
          node needs none.
      kubelet_kubeconfig:
        type: raw
        description: >-
          C({server, ca_file, cert_file, key_file}), for a site with its own PKI. Each file is given as
          O(kubelet_ca_cert) is. A renewed file restarts the kubelet. The certificate must be for
          C(CN=system:node:<name>, O=system:nodes).
      kubelet_client_ca_file:
        type: str
        description: >-
          The CA of the clients that may call the kubelet. Given as O(kubelet_ca_cert) is. Unset, it is the cluster's.
      kubelet_tls_cert_file:
        type: str
        description: >-
          The kubelet's serving certificate. Given as O(kubelet_ca_cert) is.
      kubelet_tls_key_file:
        type: str
        description: >-
          That certificate's key. Set both or neither.
      kubelet_serving_certificate:
        type: str
        description: >-
          C(self_signed), or C(cluster) to request one from the cluster's CA and approve it. Unset, it is C(cluster) in
          a cluster from C(muster_cluster), and C(self_signed) in any other.
      kubelet_hostname:
        type: str
        description: >-
          The node's name. Unset, it is the host's name in lower case. It cannot change while the node is joined.
      kubelet_node_ip:
        type: raw
        description: >-
          One of the host's own addresses, or an IPv4 and an IPv6 one.
      kubelet_address:
        type: str
        default: 0.0.0.0
        description: >-
          The address on which the kubelet's API listens.
      kubelet_port:
        type: int
        default: 10250
        description: >-
          The port of the kubelet's API.
      kubelet_healthz_bind:
        type: str
        default: 127.0.0.1
        description: >-
          The address on which healthz listens.
      kubelet_healthz_port:
        type: int
        default: 10248
        description: >-
          The port of healthz.
      kubelet_cluster_dns:
        type: raw
        description: >-
          One address or a list. Unset, it comes from the cluster's kubelet config, or its DNS Service.
      kubelet_cluster_domain:
        type: str
        description: >-
          Unset, it comes from the cluster's kubelet config, or is C(cluster.local).
      kubelet_register_node:
        type: bool
        default: true
        description: >-
          Whether the kubelet creates its Node. False, with neither O(kubelet_api_server) nor O(kubelet_kubeconfig),
          gives a standalone kubelet for static pods.
      kubelet_container_runtime:
        type: str
        default: containerd
        description: >-
          C(containerd), set up from the containerd role's variables, or C(remote) for a runtime that is managed
          elsewhere.
      kubelet_container_runtime_endpoint:
        type: str
        default: unix:///run/containerd/containerd.sock
        description: >-
          The runtime's socket.
      kubelet_cni_packages:
        type: raw
        description: >-
          A list of archives, directories or single binaries. Each is a path on the controller, a URL or C({src,
          checksum, name}), and may hold C({arch}). Unset, it is the reference plugins, 1.9.1 on a new node. C([])
          installs none. The reference plugins never overwrite another tool's binary. Those that you name do, and the
          original returns when they are removed.
      kubelet_cni_config:
        type: raw
        default: []
        description: >-
          A list of CNI documents, written in order as C(11-<type or name>.conf), C(12-...). One with C(plugins) becomes
          a C(.conflist).
      kubelet_cni_config_dir:
        type: str
        description: >-
          A directory on the controller whose files are installed instead of O(kubelet_cni_config).
      kubelet_taints:
        type: raw
        default: []
        description: >-
          A list of C(key=value:Effect), C(key:Effect) or C({key, value, effect}), or a map of those by key. A node
          registers with them. A new C(NoExecute) taint evicts pods at once, unless a pool drains first.
      kubelet_unschedulable:
        type: bool
        default: false
        description: >-
          Adds the taint C(unschedulable=true:NoSchedule). It is not a cordon.
      kubelet_labels:
        type: raw
        default: {}
        description: >-
          The Node's labels, as a map.
      kubelet_seed_images:
        type: raw
        default: []
        description: >-
          Images to preload and pin. Each is a registry reference, or a docker or OCI archive (plain, gzip or zstd) as a
          path on the controller, a URL or C({src, checksum, name}). One that you take off the list is removed, unless
          the host had it before.
      kubelet_sandbox_image:
        type: raw
        description: >-
          The pods' sandbox image, as a reference or an archive. It is always preloaded and pinned. Unset, a new node
          gets the C(registry.k8s.io/pause) of its kubelet's release, and keeps it.
      kubelet_manifests:
        type: raw
        default: {}
        description: >-
          Static pods by name, written as C(/etc/kubernetes/manifests/<name>.json).
      kubelet_feature_gates:
        type: raw
        default: {}
        description: >-
          A map of gates, or a list of those to turn on.
      kubelet_config:
        type: raw
        default: {}
        description: >-
          Any KubeletConfiguration fields, merged deeply over the role's. C(null) removes a field. Setting one
          C(evictionHard) signal keeps the kubelet's defaults for the others.
      kubelet_extra_args:
        type: raw
        default: []
        description: >-
          More flags, as a list or one string.
      kubelet_verbosity:
        type: int
        default: 0
        description: >-
          The kubelet's log level, from 0 to 10.
      kubelet_data_dir:
        type: str
        default: /var/lib/kubelet
        description: >-
          The kubelet's root and working directory. CSI drivers assume the default.
      kubelet_proxy:
        type: raw
        default: {}
        description: >-
          C({http_proxy, https_proxy, no_proxy}), for the kubelet and containerd. Loopback and the API server are always
          reached directly.
      kubelet_firewall:
        type: raw
        default: true
        description: >-
          Opens the host's firewall, if it has one, to the nodes and pods. C({nodes, pods}) gives their subnets in place
          of those that the role finds. C(false) leaves the firewall to you. It finds the nodes in
          C(network.node_subnet), or else in the host's private subnet and the present Nodes, and the pods in
          C(network.pod_subnet) or kubeadm's configuration.
      kubelet_health_timeout:
        type: raw
        default: 2m
        description: >-
          How long to wait for a started service to be healthy, before the last good files are put back. Time in which
          it is busy starting does not count.
