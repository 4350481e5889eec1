---
argument_specs:
  main:
    short_description: A highly available Kubernetes control plane
    description:
      - Builds or changes the cluster that O(muster_cluster) declares, writes its kubeconfig, and applies its add-ons.
      - The play must hold every host of the control plane, those that are to leave too, with the linear strategy and no C(serial).
      - Each host is also a node, and takes the variables of the C(kubelet) and C(containerd) roles.
    options:
      muster_cluster:
        description: The cluster's name, version, machines, network and add-ons. C(ansible-doc muster.kube.validate) has every option.
        type: dict
      muster_kubeconfig:
        description: The file to write. Defaults to C(.muster/<name>/kubeconfig) beside the inventory.
        type: raw
      muster_confirm:
        description: "The cluster's name. C(state: absent) needs it."
        type: raw
      muster_ignore_windows:
        description: Changes the control plane outside its maintenance windows.
        type: raw
      muster_force_unlock:
        description: Takes the hosts' lock from a run that has died on another controller.
        type: raw
