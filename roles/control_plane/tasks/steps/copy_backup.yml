---
- name: "{{ __control_plane_step.title }}"
  ansible.builtin.include_tasks:
    file: "{{ lookup('muster.kube.internal_run', 'backup_to_copy').tasks }}"
    apply:
      delegate_to: localhost
      run_once: true
      any_errors_fatal: true
      become: false
      timeout: 3600
  vars:
    muster_backup_file: "{{ lookup('muster.kube.internal_run', 'backup_to_copy').file }}"
  run_once: true  # noqa: run-once[task]
