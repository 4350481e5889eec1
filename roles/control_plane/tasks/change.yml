---
- name: Change the hosts, under their lock
  any_errors_fatal: true
  block:
    - name: Lock the hosts against other runs
      muster.kube.internal_node_control_plane:
        step: lock
      become: true
      throttle: 1

    - name: Install the container runtime's package, haproxy and the kubelet's tools
      ansible.builtin.package:
        name: "{{ __control_plane_host.packages }}"
        update_cache: true
      become: true
      when: __control_plane_host.packages | length > 0

    - name: Make the cluster's keys, or fetch them for new hosts
      muster.kube.internal_node_control_plane:
        step: keys
      become: true

    - name: Give new hosts their certificates, containerd, images and kubelet
      muster.kube.internal_node_control_plane:
        step: prepare
      become: true

    - name: Start etcd, in a new cluster
      muster.kube.internal_node_control_plane:
        step: first
      become: true

    - name: Change the hosts that are in service, one at a time
      muster.kube.internal_node_control_plane:
        step: change
      become: true
      throttle: 1

    - name: Add new hosts to etcd, one at a time
      muster.kube.internal_node_control_plane:
        step: join
      become: true
      throttle: 1

    - name: Start the API server, the controller manager and the scheduler on new hosts
      muster.kube.internal_node_control_plane:
        step: serve
      become: true

    - name: Store kubeadm's configuration in the cluster, and fetch the kubeconfig
      muster.kube.internal_node_control_plane:
        step: publish
      become: true

    - name: Apply kube-proxy and CoreDNS, label the Nodes, and approve their serving certificates
      muster.kube.internal_cluster_step:
        step: publish
      run_once: true  # noqa: run-once[task]
  always:
    - name: Unlock the hosts
      muster.kube.internal_node_control_plane:
        step: unlock
      become: true
