---
# Internal: a patch runs this on a drained node.
- name: Find out whether the host must reboot
  muster.kube.internal_node_patch:
    step: before_reboot
  become: true
  register: __kubelet_need

- name: Reboot, and prove it
  when: __kubelet_need.cause | length > 0
  become: true
  block:
    - name: Reboot the host
      ansible.builtin.reboot:
        msg: "muster.kube.patch: {{ __kubelet_need.cause }}"
        reboot_timeout: "{{ __kubelet_need.timeout }}"
      register: __kubelet_reboot
      failed_when: false  # the next task judges

    - name: See that the host has a new boot id, and needs no other reboot
      muster.kube.internal_node_patch:
        step: after_reboot
