---
- name: Start a lab of stock machines, with a stand-in for upstream and a controller
  hosts: localhost
  gather_facts: false
  roles:
    - role: muster.kube.lab
      lab_internet: true
      lab_workers: 2
      lab_kubelets: []
