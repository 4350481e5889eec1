---
# Internal. Each round does one operation, such as adding hosts or one step of an upgrade, from a fresh look.
- name: Look at the hosts
  ansible.builtin.import_tasks: look.yml

- name: Make a plan
  ansible.builtin.import_tasks: plan.yml

- name: Carry it out, if it has any steps
  ansible.builtin.include_tasks: execute.yml
  when: query('muster.kube.internal_run', 'steps', 'control_plane') | length > 0

- name: Go on to the next round, if there is one
  ansible.builtin.include_tasks: round.yml
  when: lookup('muster.kube.internal_run', 'goes_on')
