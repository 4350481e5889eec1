---
- name: Ask each member how it is
  muster.kube.internal_node_turn:
    step: health
  become: true

- name: Check the quorum, and start the next turn
  muster.kube.internal_pool_wave:
    step: start
    round: "{{ __control_plane_turn }}"
  run_once: true  # noqa: run-once[task]

- name: Take the host through the phases, as a pool's node is
  any_errors_fatal: false
  # A host that is lost must stay in the play, or nothing would be left to undo its cordon.
  ignore_unreachable: true
  block:
    - name: Go through the table of phases
      ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/internal/phases.yml"

    - name: Undo what has failed, and stop
      ansible.builtin.include_tasks: "{{ role_path }}/../../playbooks/internal/recover.yml"
      when: lookup('muster.kube.internal_run', 'went_wrong')
