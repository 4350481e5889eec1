---
# The same on the lab: ansible-playbook -i .lab/inventory -i examples/machines-on-demand/lab.yml muster.kube.site
all:
  vars:
    muster_pools:
      - name: builders
        machine: {suite: bookworm}
        size: 0
        max_size: 2
        autoscaling: true
        autohealing: true
        scale_down: {after: 10s}
        hooks: {create: hooks/lab/create.yml, destroy: hooks/lab/destroy.yml, list: hooks/lab/list.yml}
    muster_jobs:
      - name: hello
        pool: builders
        image: localhost/muster/busybox:lab
        command: [sh, -c, 'echo "hello from a new machine"']
