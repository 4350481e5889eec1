---
- name: Start the lab
  hosts: localhost
  gather_facts: false
  vars:
    web:
      - name: web
        manifest: "{{ __lab_files.directory }}/demo-web.yml"
    demo:
      muster_pools:
        - name: builders
          machines: workers
          size: 2
          labels: {workload: ci}
          taints: ["dedicated=ci:NoSchedule"]
        - name: general
          machines: workers
          size: 1
      muster_jobs:
        - name: compile
          pool: builders
          image: localhost/muster/busybox:lab
          helper_image: localhost/muster/busybox:lab
          command: [sh, build.sh]
          working_dir: /src
          files: [{src: "{{ __lab_files.directory }}/demo-app/", dest: /src}]
          artifacts: [{path: /src/build}]
        - name: report
          pool: general
          image: localhost/muster/busybox:lab
          helper_image: localhost/muster/busybox:lab
          command: [sh, -c, '/inputs/compile/build/greet | tee /reports/greeting.txt']
          artifacts: [{path: /reports, dest: "{{ __lab_files.directory }}/demo-reports"}]
          needs: [compile]
        - name: visit
          pool: builders
          image: localhost/muster/busybox:lab
          helper_image: localhost/muster/busybox:lab
          command: [sh, -c, 'until printf "GET / HTTP/1.0\r\n\r\n" | nc web.default.svc.cluster.local 80 | grep served; do sleep 1; done']
          timeout: 2m
          needs: [report]
  roles:
    - role: muster.kube.lab
      lab_blank: true
  tasks:
    - name: Write the web application's manifest
      ansible.builtin.copy:
        src: demo-web.yml
        dest: "{{ __lab_files.directory }}/demo-web.yml"
        mode: "0644"

    - name: Write the sources that the jobs build, unless they are there and may have been edited
      ansible.builtin.copy:
        src: demo-app
        dest: "{{ __lab_files.directory }}"
        mode: "0644"
        directory_mode: "0755"
        force: false

    - name: Write the demo's cluster, pools and jobs to a file, to edit and run again
      ansible.builtin.copy:
        dest: "{{ __lab_files.directory }}/demo.yml"
        content: "{{ {'all': {'vars': cluster | combine(demo)}} | to_nice_yaml(indent=2, sort_keys=false, width=200) }}"
        mode: "0644"
      vars:
        cluster:
          muster_cluster: !unsafe "{{ lab_cluster | combine({'addons': demo_addons}) }}"
          demo_addons: "{{ web }}"

    - name: Add the lab's machines to this run's inventory  # noqa: args[module]
      ansible.builtin.add_host: "{{ item | combine(demo) }}"
      loop: "{{ __lab_files.hosts }}"
      loop_control:
        label: "{{ item.name }}"
      changed_when: false

    - name: Give the controller the same variables
      ansible.builtin.set_fact:
        muster_kubeconfig: "{{ __lab_files.directory }}/kubeconfig"
        muster_cluster: "{{ cluster | combine({'addons': web, 'backup': backup}) }}"
        muster_pools: "{{ demo.muster_pools }}"
        muster_jobs: "{{ demo.muster_jobs }}"
      vars:
        cluster: "{{ __lab_files.hosts[0].lab_cluster }}"
        backup:  # where a later run with the lab's inventory looks
          directory: "{{ __lab_files.directory }}/inventory/.muster/{{ cluster.name }}/backups"

- name: Build the cluster, make the pools, deploy the web application and run the jobs
  ansible.builtin.import_playbook: site.yml

- name: Show what there is
  ansible.builtin.import_playbook: status.yml

- name: Say what to try next
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Say how to use the lab
      ansible.builtin.import_role:
        name: muster.kube.lab
        tasks_from: advice
