---
- name: Check this host, and install podman, runc, netavark, mmdebstrap, busybox-static and ssh from apt
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: host

- name: Fetch Kubernetes, CoreDNS and the CNI plugins from conda-forge
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: binaries

- name: Build the machine image from Debian's packages (a few minutes, the first time)
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: image

- name: Build the images of Kubernetes, etcd and CoreDNS
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: cluster_images
  when: not lab_internet | bool

- name: Build the stand-in for upstream, and the controller's image
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: upstream
  when: lab_internet | bool

- name: Start the machines, and wait for ssh
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: machines

- name: Write the inventory and the images to preload
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: files
  register: __lab_files

# A playbook of its own, because the lab's machines are not in this run's inventory.
- name: Build the cluster with muster.kube.cluster (about a minute)
  ansible.builtin.command:
    argv:
      - "{{ ansible_playbook_python }}"
      - -m
      - ansible.cli.playbook
      - muster.kube.cluster
      - --inventory={{ __lab_files.directory }}/inventory/hosts.yml
      - "--extra-vars={{ {'muster_cluster': '{{ lab_cluster }}'} | to_json }}"
  environment:
    ANSIBLE_COLLECTIONS_PATH: "{{ __lab_collections | join(':') }}"
    ANSIBLE_STDOUT_CALLBACK: default
    ANSIBLE_FORCE_COLOR: "false"
  vars:
    ansible_become: false
  register: __lab_build
  changed_when: __lab_build.stdout is search("changed=[1-9]")
  failed_when: false
  when: not (lab_blank | bool or lab_internet | bool)

- name: Stop if the cluster was not built
  ansible.builtin.fail:
    msg: "{{ __lab_build.stdout or __lab_build.stderr }}"
  when: __lab_build.rc | default(0) != 0
