---
- name: Start a lab of blank machines
  hosts: localhost
  gather_facts: false
  roles:
    - role: muster.kube.lab
      lab_control_planes: 3
      lab_workers: 3
      lab_blank: true
