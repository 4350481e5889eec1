---
- name: "{{ __muster_task.title }}"
  muster.kube.internal_pool_wave:
    step: run
    task: "{{ __muster_task.name }}"
  run_once: true
