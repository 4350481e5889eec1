---
# yaml-language-server: $schema=../../../../meta/schema.json
muster_cluster:
  name: ci
  version: "1.36"
  control_plane: {machines: box, size: 1, schedulable: true}

# scaleway, hetzner or proxmox. None of their hooks has been run against the real service.
cloud: hetzner

muster_pools:
  - name: builders
    machine: "{{ clouds[cloud].machine }}"
    zones: "{{ clouds[cloud].zones }}"
    size: 0
    max_size: 10
    autoscaling: true
    autohealing: true
    hooks:
      create: hooks/{{ cloud }}/create.yml
      destroy: hooks/{{ cloud }}/destroy.yml
      list: hooks/{{ cloud }}/list.yml

muster_jobs:
  - name: hello
    pool: builders
    image: docker.io/library/busybox:1.37.0
    command: [sh, -c, 'echo "hello from a new machine"']

clouds:
  # Needs community.general and SCW_SECRET_KEY. The keys of `machine` are named as in a Kapsule pool.
  scaleway:
    zones: [fr-par-1, fr-par-2]
    machine:
      node_type: PRO2-S
      project_id: 00000000-0000-0000-0000-000000000000
      tags: [ci]
      # An image has another id in each zone: scw marketplace local-image list image-label=debian_trixie
      images:
        fr-par-1: 11111111-1111-1111-1111-111111111111
        fr-par-2: 22222222-2222-2222-2222-222222222222
  # Needs hetzner.hcloud and HCLOUD_TOKEN.
  hetzner:
    zones: [fsn1, nbg1]
    machine: {type: cpx32, image: debian-13, ssh_keys: [ansible]}
  # Needs community.proxmox, PROXMOX_HOST, PROXMOX_USER, PROXMOX_TOKEN_ID and PROXMOX_TOKEN_SECRET. A zone is a node of
  # Proxmox. The template is on shared storage, gets its address by DHCP, and has your ssh key and qemu-guest-agent.
  proxmox:
    zones: [pve1, pve2]
    machine: {template: debian-13, template_node: pve1, cores: 4, memory: 8192}
