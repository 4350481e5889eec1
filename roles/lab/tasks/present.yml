---
- name: Check this host, and install podman, runc, netavark, mmdebstrap, busybox-static and ssh from apt
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: host

- name: Fetch Kubernetes, etcd and the CNI plugins from conda-forge
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: binaries

- name: Build the machine image from Debian's packages (a few minutes, the first time)
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: image

- name: Start the machines, and wait for ssh
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: machines

- name: Start the control plane
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: control_plane

- name: Write the inventory, the kubeconfig and the images to preload
  muster.kube.internal_lab:
    lab: "{{ __lab_spec }}"
    step: files
  register: __lab_files
