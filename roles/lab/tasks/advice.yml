---
# Internal: the demo's last words.
- name: Say how to look at the lab, and how to change it
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: advice
