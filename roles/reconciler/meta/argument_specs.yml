---
argument_specs:
  main:
    short_description: A timer that heals and scales pools
    description:
      - Runs the playbook C(muster.kube.reconcile) on a timer. Apply it to a management host, never to a pool's machine.
      - That host needs Ansible, this collection and its Python packages, an inventory, a kubeconfig and ssh to the machines.
    options:
      reconciler_state:
        description: V(absent) stops and removes the timer and its service.
        type: str
        default: present
      reconciler_inventory:
        description: The inventory's full path on the management host, or a list of them. Required.
        type: raw
        default: []
      reconciler_interval:
        description: The time from the end of one run to the start of the next, as seconds or a form such as V(5m).
        type: raw
        default: 5m
      reconciler_timeout:
        description: How long a run may take before systemd ends it. The next run finishes what it began.
        type: raw
        default: 2h
      reconciler_user:
        description: The existing user whose ssh keys, kubeconfig and collections the runs use.
        type: str
        default: root
      reconciler_ansible_playbook:
        description: The C(ansible-playbook) to run, such as one in a virtual environment.
        type: str
        default: ansible-playbook
      reconciler_extra_args:
        description: More arguments for it, one an item, such as C(--vault-password-file=/etc/muster/vault).
        type: raw
        default: []
      reconciler_environment:
        description: >-
          Environment variables for the runs, such as E(KUBECONFIG) and E(ANSIBLE_CONFIG). Every user of the host can
          read them, so name files here and not secrets.
        type: raw
        default: {}
