---
- name: Make the lab {{ lab_state }}
  ansible.builtin.include_tasks:
    file: "{{ lab_state }}.yml"
    apply:
      delegate_to: localhost
      run_once: true
      become: "{{ __lab_needs_sudo }}"
  run_once: true  # noqa: run-once[task]
