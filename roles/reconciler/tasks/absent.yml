---
- name: Look for the timer
  ansible.builtin.stat:
    path: /etc/systemd/system/muster-reconciler.timer
  register: __reconciler_timer

# A run that is under way is left to end, so that it leaves no node cordoned.
- name: Stop the timer
  ansible.builtin.systemd_service:
    name: muster-reconciler.timer
    state: stopped
    enabled: false
  become: true
  when: __reconciler_timer.stat.exists

- name: Remove the service and its timer
  ansible.builtin.file:
    path: /etc/systemd/system/{{ item }}
    state: absent
  loop: [muster-reconciler.service, muster-reconciler.timer]
  become: true

- name: Have systemd forget the units
  ansible.builtin.systemd_service:
    daemon_reload: true
  become: true
  when: __reconciler_timer.stat.exists
