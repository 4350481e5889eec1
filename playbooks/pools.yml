---
# The controller's steps run once, in plays over "localhost:all" because --limit may hide localhost. They contact no host.
- name: Check the pools
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: The declared pools are valid
      muster.kube.internal_pool_step:
        step: declare
      register: __muster_step
      run_once: true  # noqa: run-once[task]

    - name: The hosts to survey are noted
      ansible.builtin.set_fact:
        __muster_agenda: "{{ __muster_step.agenda }}"
      delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
      delegate_facts: true
      run_once: true  # noqa: run-once[task]

- name: Survey the machines, if any need it
  hosts: "{{ hostvars.localhost.__muster_agenda.survey | default({}) | list or '!all' }}"
  gather_facts: false
  tasks:
    - name: What each host needs is known
      ansible.builtin.import_role:
        name: muster.kube.kubelet
        tasks_from: survey
      vars:
        __kubelet_pool: "{{ hostvars.localhost.__muster_agenda.survey[inventory_hostname] }}"

- name: Plan the pools
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: The pools are stored, and their nodes labelled and tainted
      muster.kube.internal_pool_step:
        step: plan
      register: __muster_step
      run_once: true  # noqa: run-once[task]

    - name: The waves are noted
      ansible.builtin.set_fact:
        __muster_agenda: "{{ __muster_step.agenda }}"
      delegate_to: "{{ hostvars.localhost.inventory_hostname }}"
      delegate_facts: true
      run_once: true  # noqa: run-once[task]

- name: Take the waves
  ansible.builtin.import_playbook: internal/waves.yml
  vars:
    __muster_round: 0

- name: Take the waves of machines that have just left another pool
  ansible.builtin.import_playbook: internal/waves.yml
  vars:
    __muster_round: 1

- name: Finish the pools
  hosts: localhost:all
  gather_facts: false
  strategy: linear
  tasks:
    - name: Every pool is as declared
      muster.kube.internal_pool_step:
        step: finish
      run_once: true  # noqa: run-once[task]
