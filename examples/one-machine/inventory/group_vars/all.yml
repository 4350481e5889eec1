---
# yaml-language-server: $schema=../../../../meta/schema.json
# With no pools, the control plane's host takes pods too.
muster_cluster:
  name: home
  version: "1.36"
  control_plane: {machines: box, size: 1}

muster_jobs:
  - name: hello
    image: "{{ job_image }}"
    command: [sh, -c, 'echo "hello from $(hostname)"']

job_image: docker.io/library/busybox:1.37.0
