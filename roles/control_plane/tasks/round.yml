---
# Internal. Each round does one thing, such as adding hosts or one step of an upgrade, from a fresh look at the hosts.
- name: Look at the hosts
  ansible.builtin.import_tasks: look.yml

- name: Make a plan
  ansible.builtin.import_tasks: plan.yml

- name: Change the hosts, if they need it
  ansible.builtin.include_tasks: change.yml
  when: __control_plane_plan.parts | length > 0

- name: Go on to the next round, if there is one
  ansible.builtin.include_tasks: round.yml
  when: (__control_plane_closed if __control_plane_plan.parts else __control_plane_plan).more
