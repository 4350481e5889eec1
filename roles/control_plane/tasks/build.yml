---
# Internal. A host with nothing to change costs one module run, in the first task.
- name: Make the control plane as it is declared
  any_errors_fatal: true
  block:
    - name: Find out what each candidate holds
      muster.kube.internal_node_control_plane:
        step: look
      become: true

    - name: Choose the control plane's hosts
      muster.kube.internal_cluster_step:
        step: choose
      run_once: true  # noqa: run-once[task]

    - name: Check each host, and work out what must change
      muster.kube.internal_node_control_plane:
        step: check
      become: true
      register: __control_plane_host

    - name: Plan the control plane
      muster.kube.internal_cluster_step:
        step: plan
      run_once: true  # noqa: run-once[task]
      register: __control_plane_plan

    - name: Change the hosts, if they need it
      ansible.builtin.include_tasks: change.yml
      when: __control_plane_plan.works

    - name: Apply the add-ons that come before the pools
      muster.kube.internal_cluster_step:
        step: early_addons
      run_once: true  # noqa: run-once[task]
