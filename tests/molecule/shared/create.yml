---
- name: Start the lab, unless the tests were lent some workers of a running one
  hosts: localhost
  gather_facts: false
  roles:
    - role: muster.kube.lab
      lab_workers: 4
      # The scenarios make the cluster look as if it was built elsewhere, and a second build would undo that.
      lab_blank: "{{ (lab_dir ~ '/kubeconfig') is file }}"
      when: not lookup('ansible.builtin.env', 'MUSTER_TEST_WORKERS')
