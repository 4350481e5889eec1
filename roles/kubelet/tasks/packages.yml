---
# Internal: a patch runs this on a drained node.
- name: Wait for the package manager's lock
  muster.kube.internal_node_patch:
    step: before_install
  become: true
  register: __kubelet_patch

- name: Install the updates with apt
  ansible.builtin.apt:
    name: "{{ __kubelet_patch.packages }}"
    state: latest
    only_upgrade: true
    fail_on_autoremove: true
    lock_timeout: "{{ __kubelet_patch.lock_timeout }}"
  become: true
  timeout: 1800
  register: __kubelet_apt
  ignore_errors: true  # the last task reports it
  when: __kubelet_patch.manager == "apt"

- name: Install the updates with dnf
  ansible.builtin.dnf:
    name: "{{ __kubelet_patch.packages }}"
    state: latest
    update_only: true
    lock_timeout: "{{ __kubelet_patch.lock_timeout }}"
  become: true
  timeout: 1800
  register: __kubelet_dnf
  ignore_errors: true  # the last task reports it
  when: __kubelet_patch.manager == "dnf"

- name: See that every update is installed
  muster.kube.internal_node_patch:
    step: after_install
  become: true
