---
# Paths are resolved here, because under sudo the module has another home and another working directory.
__lab_spec:
  name: "{{ lab_name }}"
  workers: "{{ lab_workers }}"
  control_planes: "{{ lab_control_planes }}"
  suite: "{{ lab_suite }}"
  kubelets: "{{ lab_kubelets }}"
  internet: "{{ lab_internet }}"
  network: "{{ lab_network }}"
  collection: "{{ (role_path ~ '/../..') | realpath }}"
  subnet: "{{ lab_subnet }}"
  directory: "{{ lab_dir | expanduser | realpath }}"
  cache: "{{ lab_cache_dir | expanduser | realpath }}"
__lab_needs_sudo: "{{ lookup('ansible.builtin.pipe', 'id -u') != '0' }}"
__lab_collections: "{{ [role_path | regex_replace('/ansible_collections/.*', '')] + lookup('ansible.builtin.config', 'COLLECTIONS_PATHS') }}"
