---
- name: Find the Instance
  ansible.builtin.import_tasks: list.yml

- name: Delete it, and then its volumes, which would stay
  when: muster_step.node in muster_machines
  vars:
    server: "{{ servers | selectattr('name', '==', muster_step.node) | first }}"
  block:
    - name: Delete the Instance
      community.general.scaleway_compute:
        name: "{{ server.name }}"
        region: "{{ muster_step.zone[3:] | replace('-', '') }}"
        project: "{{ server.project }}"
        commercial_type: "{{ server.commercial_type }}"
        image: "{{ server.image.id }}"
        state: absent
        wait: true
        api_token: "{{ lookup('ansible.builtin.env', 'SCW_SECRET_KEY') }}"

    # Any others are your pods'.
    - name: Delete its root volume
      ansible.builtin.uri:
        url: "{{ scaleway_api | default('https://api.scaleway.com') }}/{{ product }}/v1/zones/{{ muster_step.zone }}/volumes/{{ root.id }}"
        method: DELETE
        headers: {X-Auth-Token: "{{ lookup('ansible.builtin.env', 'SCW_SECRET_KEY') }}"}
        status_code: [204, 404]
      vars:
        root: "{{ server.volumes['0'] }}"
        product: "{{ 'block' if root.volume_type == 'sbs_volume' else 'instance' }}"
      register: deleted
      until: deleted is succeeded
      retries: 12
      no_log: true
