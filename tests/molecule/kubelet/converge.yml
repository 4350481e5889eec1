---
- name: One worker joins with the lab's variables alone
  hosts: workers[0]
  gather_facts: false
  roles:
    - muster.kube.kubelet
