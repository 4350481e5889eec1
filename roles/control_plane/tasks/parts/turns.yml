---
- name: Give each host its turn
  ansible.builtin.include_tasks: turn.yml
  loop: "{{ range(1, __control_plane_plan.turns + 1) | list }}"
  loop_control:
    loop_var: __control_plane_turn
