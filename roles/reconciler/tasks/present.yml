---
- name: Try the playbook as the timer will run it
  ansible.builtin.command:
    argv: "{{ ['runuser', '-u', __reconciler.user, '--', 'env'] + __reconciler.command + ['--syntax-check'] }}"
    chdir: /
    expand_argument_vars: false
  environment: "{{ __reconciler.environment }}"
  become: true
  register: __reconciler_trial
  check_mode: false
  changed_when: false
  failed_when: false
  timeout: 300

- name: Stop if the host cannot run the playbook
  ansible.builtin.assert:
    that: __reconciler_trial.rc | default(1) == 0
    fail_msg: >-
      {{ inventory_hostname }} cannot run muster.kube.reconcile as {{ __reconciler.user }}:
      {{ (__reconciler_trial.stderr_lines | default([]) | select | list or [__reconciler_trial.msg])[-3:] | join(' ') }}
      Install Ansible and the collection there, and check reconciler_ansible_playbook and reconciler_inventory.
    quiet: true

- name: Write the service and its timer
  ansible.builtin.template:
    src: "{{ item }}.j2"
    dest: /etc/systemd/system/{{ item }}
    owner: root
    mode: "0644"
  loop: [muster-reconciler.service, muster-reconciler.timer]
  become: true
  register: __reconciler_units

- name: Start the timer
  ansible.builtin.systemd_service:
    name: muster-reconciler.timer
    state: started
    enabled: true
    daemon_reload: true
  become: true
  # In check mode a new unit has not been written, so systemd does not know it.
  when: not (ansible_check_mode and __reconciler_units is changed)
