---
argument_specs:
  main:
    short_description: A real cluster in containers
    description:
      - Runs the lab on the controller, and writes an inventory and a kubeconfig for it.
      - It needs root or sudo on Debian or Ubuntu, and installs the packages that it uses.
    options:
      lab_state:
        description: V(absent) removes the lab's containers, volumes, network and files, and keeps the caches.
        type: str
        choices: [present, absent]
        default: present
      lab_workers:
        description: >-
          How many workers, up to 20. A higher number adds workers to a running lab. A lower one removes none.
        type: int
        default: 3
      lab_control_planes:
        description: How many hosts the group C(control_plane) has, up to 5. Of an even number, one stays a spare.
        type: int
        default: 1
      lab_blank:
        description: Builds no cluster. The inventory's C(lab_cluster) is the C(muster_cluster) that would.
        type: bool
        default: false
      lab_internet:
        description: >-
          Starts the machines as Debian installs them, with a stand-in for upstream's downloads, registries and
          packages, and a controller. Like O(lab_blank), it builds no cluster.
        type: bool
        default: false
      lab_network:
        description: >-
          V(lan) puts the machines on one subnet. V(cloud) gives each a /32 and an MTU of 1450, behind a router that
          drops foreign source addresses and puts the controller behind NAT.
        type: str
        choices: [lan, cloud]
        default: lan
      lab_suite:
        description: >-
          The Debian release of new machines, V(bookworm), V(trixie) or V(forky). They have containerd 1.6, 1.7 and 2. A
          V(forky) machine has trixie's systemd, because its own does not boot on cgroup v1.
        type: str
        default: bookworm
      lab_kubelets:
        description: >-
          The kubelet versions to fetch for the workers, from 1.29 to 1.34. The control plane is 1.34.3.
        type: raw
        default: ["1.33", "1.34"]
      lab_name:
        description: Names and labels the lab's containers, volumes and network.
        type: str
        default: muster
      lab_subnet:
        description: A private /16 that the host does not use, for machines, pods and services.
        type: str
        default: 10.213.0.0/16
      lab_dir:
        description: Where the inventory, kubeconfig and keys go. Defaults to E(MUSTER_LAB_DIR), else C(.lab).
        type: str
      lab_cache_dir:
        description: Where downloads are kept. Defaults to C(~/.cache/muster/lab).
        type: str
