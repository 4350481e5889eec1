---
# yaml-language-server: $schema=../../../../meta/schema.json
muster_cluster:
  name: prod
  version: "1.36"
  control_plane: {machines: small_boxes, size: 3}
  metrics: true
  storage: {path: /var/lib/volumes}
  load_balancer: {addresses: [192.0.2.200-192.0.2.220]}

# The two pools share their machines. One that neither uses is a spare for both.
muster_pools:
  - name: services
    machines: big_boxes
    size: 2
    version: cluster
    autohealing: true
    windows: ["Sat 22:00-02:00 Europe/Paris"]
  - name: builders
    machines: big_boxes
    size: 0
    max_size: 1
    autoscaling: true
    version: cluster
    taints: ["dedicated=ci:NoSchedule"]

muster_jobs:
  - name: hello
    pool: builders
    image: "{{ job_image }}"
    command: [sh, -c, 'echo "hello from the pool $MUSTER_POOL"']
  - name: nightly
    pool: services
    image: "{{ job_image }}"
    command: [date]
    schedule: "0 3 * * *"
    timezone: Europe/Paris

job_image: docker.io/library/busybox:1.37.0
