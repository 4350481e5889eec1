---
- name: Remove the lab's containers, volumes, network and files
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: down
