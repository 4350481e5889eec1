---
- name: Check the quorum, and start the next turn
  muster.kube.internal_pool_wave:
    step: start
    round: "{{ __control_plane_step.number }}"
  run_once: true  # noqa: run-once[task]

- name: Take the change through the phases, as a pool's node is
  any_errors_fatal: false
  # A host that is lost must stay in the play, or nothing would be left to undo its cordon.
  ignore_unreachable: true
  block:
    - name: Go through the table of phases
      ansible.builtin.import_role:
        name: muster.kube.internal_phases

    - name: Undo what has failed, and stop
      ansible.builtin.include_role:
        name: muster.kube.internal_phases
        tasks_from: recover
      when: lookup('muster.kube.internal_run', 'went_wrong')
