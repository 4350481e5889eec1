---
# The controller's steps run once, in plays over "localhost:all" because --limit may hide localhost. They contact no host.
- name: Check the pools
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Check the declared pools, and choose the machines to survey
      muster.kube.internal_pool_step:
        step: declare
        playbook: "{{ __muster_playbook | default('pools') }}"
      run_once: true  # noqa: run-once[task]

- name: List the machines that pools have created
  ansible.builtin.import_playbook: internal/list_machines.yml

- name: Check the pools with those machines, if there are any
  hosts: "{{ query('muster.kube.internal_run', 'hosts_if', 'listed') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Choose the machines to survey
      muster.kube.internal_pool_step:
        step: choose_hosts
      run_once: true  # noqa: run-once[task]

- name: Survey the machines, if any need it
  hosts: "{{ query('muster.kube.internal_run', 'hosts', 'survey') }}"
  gather_facts: false
  tasks:
    - name: Find out what each host needs
      ansible.builtin.import_role:
        name: muster.kube.kubelet
        tasks_from: survey
      vars:
        __kubelet_pool: "{{ lookup('muster.kube.internal_run', 'survey_settings') }}"

- name: Plan the pools
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Plan the waves, store the pools, and label and taint their nodes
      muster.kube.internal_pool_step:
        step: plan
      run_once: true  # noqa: run-once[task]

- name: Take the waves that switch machines on
  ansible.builtin.import_playbook: internal/wave.yml
  vars:
    __muster_title: Switch machines on, if the pools need any
    __muster_round: wake

- name: Plan again, if machines were switched on
  hosts: "{{ query('muster.kube.internal_run', 'hosts', 'plan_again') }}"
  gather_facts: false
  tasks:
    - name: Plan the waves with the machines that have woken
      muster.kube.internal_pool_step:
        step: plan

- name: Add a host for each machine that is to be created
  ansible.builtin.import_playbook: internal/add_machines.yml

- name: Take the waves
  ansible.builtin.import_playbook: internal/wave.yml
  vars:
    __muster_round: 0

- name: Take the waves of machines that have a second turn, as when they move between pools
  ansible.builtin.import_playbook: internal/wave.yml
  vars:
    __muster_title: Visit the machines that have a second turn
    __muster_round: 1

- name: Finish the pools
  hosts: "{{ query('muster.kube.internal_run', 'everyone') }}"
  gather_facts: false
  strategy: linear
  tasks:
    - name: Let go of the lock, and check that every pool is as declared
      muster.kube.internal_pool_step:
        step: finish
      run_once: true  # noqa: run-once[task]

    - name: Put each pool's members in groups, for later plays
      ansible.builtin.add_host:
        name: "{{ __muster_member.host }}"
        groups: "{{ __muster_member.groups }}"
      loop: "{{ query('muster.kube.internal_run', 'groups') }}"
      loop_control:
        loop_var: __muster_member
        label: "{{ __muster_member.host }}"
      changed_when: false
