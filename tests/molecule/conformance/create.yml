---
- name: Start a lab of stock machines in a cloud, with a stand-in for upstream and a controller
  hosts: localhost
  gather_facts: false
  roles:
    - role: muster.kube.lab
      lab_internet: true
      lab_network: cloud
      lab_workers: 3
      lab_kubelets: []
