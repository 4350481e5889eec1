---
- name: "{{ ['Roll the pools, if they need it', 'Move machines between pools, if any move'][__muster_round | default(0)] }}"
  hosts: "{{ hostvars.localhost.__muster_agenda.rounds[__muster_round].hosts | default('!all') }}"
  serial: "{{ hostvars.localhost.__muster_agenda.rounds[__muster_round].sizes | default([1]) }}"
  gather_facts: false
  strategy: linear
  max_fail_percentage: 0
  any_errors_fatal: false
  # A host that is lost must stay in the play, or nothing would be left to undo its cordon and let go of the lock.
  ignore_unreachable: true
  vars:
    __muster_visit: "{{ hostvars.localhost.__muster_agenda.rounds[__muster_round].visit[inventory_hostname] }}"
  tasks:
    - name: The wave's nodes can be worked on
      muster.kube.internal_pool_step:
        step: open
      register: __muster_opened
      run_once: true  # noqa: run-once[task]

    - name: The wave's hosts are as their pool wants them
      when: __muster_visit.tasks_from is truthy
      block:
        - name: The kubelet role has done its part
          ansible.builtin.include_role:
            name: muster.kube.kubelet
            tasks_from: "{{ __muster_entry }}"
            rolespec_validate: false  # the survey has checked the variables, before any drain
          # Ansible gives all hosts of an include the first one's tasks_from, unless a loop variable tells them apart.
          loop: ["{{ __muster_visit.tasks_from }}"]
          loop_control:
            loop_var: __muster_entry
          vars:
            __kubelet_pool: "{{ __muster_visit.pool }}"
      rescue:
        - name: The failure is noted
          ansible.builtin.set_fact:
            __muster_failure:
              id: "{{ __muster_opened.id }}"
              msg: "{{ ansible_failed_result.msg | default('the kubelet role failed', true) }}"

    - name: The wave's nodes are in service, or gone
      muster.kube.internal_pool_step:
        step: close
      run_once: true  # noqa: run-once[task]
