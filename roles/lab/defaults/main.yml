---
lab_state: present
lab_workers: 3
lab_control_planes: 1
lab_blank: false
lab_internet: false
lab_network: lan
lab_suite: bookworm
lab_kubelets: ["1.33", "1.34"]
lab_name: muster
lab_subnet: 10.213.0.0/16
lab_dir: "{{ lookup('ansible.builtin.env', 'MUSTER_LAB_DIR') or '.lab' }}"
lab_cache_dir: "{{ lookup('ansible.builtin.env', 'XDG_CACHE_HOME') or '~/.cache' }}/muster/lab"
