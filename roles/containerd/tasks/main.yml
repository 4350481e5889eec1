---
# The kubelet role does the same from the same variables and templates, inside its own module runs.
- name: Check the variables and the host, and work out what must change
  muster.kube.internal_node_containerd:
    step: preflight
  become: true
  register: __containerd_plan

- name: Install the packages that the host lacks
  muster.kube.internal_node_patch:
    step: install
    packages: "{{ __containerd_plan.packages }}"
  become: true
  when: __containerd_plan.packages | length > 0 and not ansible_check_mode

- name: Configure containerd, and restart it if its config has changed
  muster.kube.internal_node_containerd:
    step: host
  become: true
