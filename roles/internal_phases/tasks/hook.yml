---
# The play ignores unreachable hosts, and only any_errors_fatal turns one into a failure that can be rescued. That
# sends all of the wave's hosts to `rescue`, so they run the hook one after another: muster_step tells their includes
# apart. This file then includes itself for the hosts that were still to come, and for a check that is tried again.
- name: Run a hook for one host after another
  throttle: 1  # keeps the wave's order
  block:
    - name: "{{ __muster_task.title }}"
      ansible.builtin.include_tasks: hook_for_host.yml
      loop: "{{ query('muster.kube.internal_run', 'muster_step', __muster_task.name) }}"
      loop_control:
        loop_var: muster_step
        label: "{{ muster_step.action }} {{ muster_step.node }}"
  rescue:
    - name: Note why the hook failed
      muster.kube.internal_pool_wave:
        step: note_failure
        task: "{{ __muster_task.name }}"
      run_once: true

    - name: Keep the wave's other hosts in the play
      ansible.builtin.meta: clear_host_errors
  always:
    - name: Note a host that the hook took out of the play
      muster.kube.internal_pool_wave:
        step: end_round
        task: "{{ __muster_task.name }}"
      run_once: true

    - name: Go on with the hook where it is still due
      ansible.builtin.include_tasks: hook.yml
      when: lookup('muster.kube.internal_run', 'is_due', __muster_task.name)
