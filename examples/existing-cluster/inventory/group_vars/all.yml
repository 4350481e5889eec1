---
# yaml-language-server: $schema=../../../../meta/schema.json
muster_kubeconfig: ~/.kube/config

muster_pools:
  - name: builders
    machines: big_boxes
    size: 1
    taints: ["dedicated=ci:NoSchedule"]

muster_jobs:
  - name: build
    pool: builders
    image: "{{ job_image }}"
    command: [sh, -c, "mkdir out && sort words.txt > out/sorted.txt"]
    working_dir: /src
    files: [app/]
    artifacts: [out]
  - name: report
    pool: builders
    image: "{{ job_image }}"
    command: [sh, -c, "head -n 1 /inputs/build/out/sorted.txt | tee /reports/first.txt"]
    needs: [build]
    artifacts: [{path: /reports, dest: reports}]

job_image: docker.io/library/busybox:1.37.0
